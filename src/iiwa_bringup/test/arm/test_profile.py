"""The packaged profiles, against messages shaped like those of the drivers' versions."""

import sys
from types import SimpleNamespace

import pytest

from arl_common.inputs import yaml_text
from iiwa_bringup.arm.profile import Source, load_profile

MEASURED = {"flange": 0.126, "gripper_radius": 0.055, "gripper_length": 0.178}
STATE = SimpleNamespace(session_state=4)


@pytest.fixture
def loaded(tmp_path, scene):
    def load(**values):
        (tmp_path / "robot.yaml").write_text(yaml_text({"measured": MEASURED, **values}))
        return load_profile(str(tmp_path / "robot.yaml"), scene)

    return load


def test_lbrs_profile_reads_the_current_topic_and_starts_no_driver(loaded):
    profile = loaded()
    assert {profile.topic(source.topic) for source in (profile.session, profile.torque)} == {"/lbr/lbr_state"}
    assert profile.launch is None


@pytest.mark.parametrize(
    "messages", [{"FRIState": STATE}, {"FRIState": STATE, "FRIStateArray": SimpleNamespace(states=[STATE])}]
)
def test_kukas_profile_follows_the_installed_version(loaded, monkeypatch, messages):
    monkeypatch.setattr("iiwa_bringup.arm.profile.has_module", lambda name: True)
    monkeypatch.setitem(sys.modules, "kuka_driver_interfaces.msg", SimpleNamespace(**messages))
    session = loaded(driver="kuka_drivers", launch=None).session
    *_, published = messages.values()
    assert session.message_class() is published
    assert session.read(published) == 4


@pytest.mark.parametrize("field", ["states.1.session_state", "states.0.sesion_state", "states.0.0", "states.first"])
def test_a_path_that_leads_nowhere_reads_as_nothing(field):
    assert Source(topic="a", type="a/msg/A", field=field).read(SimpleNamespace(states=[STATE])) is None
