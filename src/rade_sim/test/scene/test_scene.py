import numpy as np
import pytest

from arl_common.errors import InputError
from rade_sim.robot.model import DATA
from rade_sim.scene.schema import load_scene

TEXT = (DATA / "scenes" / "s_hook.yaml").read_text()


def load(tmp_path, content):
    path = tmp_path / "my scene.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_scene(path)


def test_the_reference_scene_is_unaltered(scene):
    assert {name: len(starts) for name, starts in scene.starts.items()} == {"train": 4, "test": 4, "validation": 100}
    # Stored policies carry this digest, so it may change neither with the file nor with the code.
    assert scene.identity == "dac264ff9ddb7a4e"


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-16"),
        TEXT.replace("radius: 0.006", "radius: 6e-3"),
        TEXT.replace("[0.0, 0.0, 0.0]", "[0, 0, 0]"),
    ],
    ids=["bom", "crlf", "utf-16", "exponent", "integers"],
)
def test_files_as_people_save_them_give_the_same_scene(tmp_path, scene, content):
    assert load(tmp_path, content) == scene
    assert load(tmp_path, content).identity == scene.identity


def test_a_stored_scene_reads_back_exactly(tmp_path, scene):
    scene.save(tmp_path / "stored.yaml")
    assert load_scene(tmp_path / "stored.yaml") == scene


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("iiwa14", "ur5", "robot.model: should be iiwa7 or iiwa14"),
        ("max_step", "max_stpe", "task: unknown key 'max_stpe'; did you mean 'max_step'"),
        ("  max_moves: 20", "  max_moves: 20\n  max_moves: 5", "duplicate key"),
        ("  max_moves: 20\n", "", "task.max_moves: is required"),
        ("flange: 0.126", "flange: 126", "robot.flange: 126 is beyond 20 m; lengths are in metres"),
        ("flange: 0.126", "flange: 0,126", "robot.flange: should be a valid number, but is '0,126'"),
        ("flange: 0.126", "flange: .nan", "robot.flange: should be a finite number"),
        ("radius: 0.06", "radius: -0.06", "robot.gripper[0].wire.radius: should be greater than 0"),
        ("[0.5, 0.0, 0.266]", "[0,5, 0.0, 0.266]", "fixed.centre: needs 3 numbers, but has 4"),
        ("[-0.1391, 0.2575, 0.0, -1.211,", "[-8, 15, 0, -69,", "starts.train[0]: A1 is -8, beyond its limit"),
        ("  train:", "  training:", "starts.train: is required"),
        ("name: s_hook", "name: 2026-13-01", "month must be"),
        ("max_step: 0.4", "max_step: true", "max_step: cannot be true"),
        ("format: 1", "format: 2", "format: should be 1"),
        ("name: s_hook", "name: [s_hook", "line "),
        (TEXT, "", "should hold keys and values"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_scene_gets_one_line_that_names_the_field(tmp_path, old, new, words):
    with pytest.raises(InputError) as error:
        load(tmp_path, TEXT.replace(old, new)).find_starts("train")
    assert words in str(error.value)
    assert "\n" not in str(error.value)


def test_identity_follows_geometry_but_not_names_or_starts(tmp_path, scene):
    assert load(tmp_path, TEXT.replace("s_hook", "mine").replace("-0.1391", "-0.14")).identity == scene.identity
    assert load(tmp_path, TEXT.replace("0.376", "0.377")).identity != scene.identity


def test_starts_come_from_the_scene_or_a_file(tmp_path, scene):
    path = tmp_path / "starts.yaml"
    path.write_text("starts:\n  - [0, 0.5, 0, -1, 0, 1.5, 0]\n")
    np.testing.assert_array_equal(scene.find_starts(str(path)), [[0, 0.5, 0, -1, 0, 1.5, 0]])
    with pytest.raises(InputError, match="neither a file nor one of train, test, validation"):
        scene.find_starts("tset")
    path.write_text("starts:\n  - [0, 30, 0, -60, 0, 90, 0]\n")
    with pytest.raises(InputError, match="radians, not degrees"):
        scene.find_starts(str(path))
