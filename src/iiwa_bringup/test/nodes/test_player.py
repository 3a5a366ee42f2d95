"""The player's report of the monitor's verdicts."""

from unittest import mock

import pytest

from arl_common.errors import InputError
from iiwa_bringup.nodes.player import report
from rade_sim.task.messages import Outcome


def scored(outcome):
    return mock.Mock(outcome=outcome, notes={"start": "test 2"})


def test_the_monitors_verdict_is_reported():
    assert report(1, scored("timeout"), Outcome.TIMEOUT) == "Episode 1, from test 2: timeout, says the monitor"
    assert report(1, scored("aborted"), Outcome.RUNNING).endswith("aborted, before the monitor had a verdict")


@pytest.mark.parametrize(
    ("outcome", "verdict"), [("success", Outcome.RUNNING), ("success", Outcome.WORKSPACE), ("cut", Outcome.SUCCESS)]
)
def test_a_verdict_that_differs_from_the_score_is_an_error(outcome, verdict):
    with pytest.raises(InputError, match=f"the monitor says {verdict}, but the joint states are scored as {outcome}"):
        report(1, scored(outcome), verdict)
