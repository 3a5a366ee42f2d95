"""How settings are declared, stored and refused."""

import pytest

from arl_common.declaration import groups
from arl_common.errors import InputError
from arl_common.inputs import yaml_text
from arl_policy.runs.arguments import setting_arguments
from arl_policy.runs.settings import Settings, as_file, resolve
from arl_policy.sweeping.plan import Sweep


def test_each_setting_is_declared_in_one_group_and_is_an_argument():
    declared = [name for names in groups(Settings).values() for name in names]
    assert sorted(declared) == sorted(Settings.model_fields)
    assert {argument.name for argument in setting_arguments()} == {"preset", "config", *declared}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"learner": "ppo", "tau": 0.5}, "tau: applies only to sac, td3, ddpg"),
        ({"clip": 0.1}, "clip: applies only to ppo"),
        ({"learner": "td3", "temperature": 1}, "temperature: applies only to sac"),
        ({"priority_alpha": 1}, "priority_alpha: applies only with a replay other than uniform"),
        ({"adversary": "none", "archive_cell": 0.1}, "archive_cell: applies only with archive"),
    ],
)
def test_a_setting_without_effect_is_refused_as_a_flag_and_in_a_file(tmp_path, given, words):
    (file := tmp_path / "mine.yaml").write_text(yaml_text(given))
    for way in (given, {"config": file}):
        with pytest.raises(InputError, match=words):
            resolve(way)


def test_a_runs_own_file_repeats_it_with_the_recipes_constants_and_that_of_trials_is_refused(tmp_path, trained):
    settings = resolve(
        {"learner": "ppo", "archive": True, "archive_cell": "0.3", "shield_retries": "1,0.5", "pose_error_turn": "0.2"}
    )
    (file := tmp_path / "settings.yaml").write_text(yaml_text(as_file(settings)))
    assert resolve({"config": file, "scene": "s_hook"}) == settings
    assert settings.shield_tries == (1, 1, 0.5)
    released = resolve({"config": trained / "settings.yaml", "scene": "s_hook"})
    assert released == resolve({"preset": "archive"})
    file.write_text(yaml_text({"kind": "trials", "speed": 0.1}))
    with pytest.raises(InputError, match="kind: is trials, so these are not the settings of a run"):
        resolve({"config": file})


def test_in_a_sweep_a_setting_must_apply_to_one_row(tmp_path):
    assert len(Sweep(settings={"tau": 0.1}, grid={"learner": ["sac", "ppo"]}).rows("mine", tmp_path, set())) == 2
    with pytest.raises(InputError, match="mine: tau: applies only to"):
        Sweep(settings={"learner": "ppo"}, grid={"tau": [0.1, 0.2]}).rows("mine", tmp_path, set())
