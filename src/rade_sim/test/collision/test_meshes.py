"""Meshes, cylinders and turned boxes: against the wires, against MuJoCo, and as people save their files."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from arl_common.errors import InputError
from arl_common.inputs import yaml_text
from benchmarks.gazebo import move, reset
from benchmarks.meshes import meshed
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.scene import mesh_files
from rade_sim.scene.description import robot_description
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.scene.surfaces import triangles
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings


@pytest.fixture(scope="module")
def as_meshes(tmp_path_factory):
    return load_scene(meshed(tmp_path_factory.mktemp("meshes"))[0])


def moves(scene, count, step=0.07):
    rng = np.random.default_rng(0)
    starts = rng.choice(scene.find_starts("validation"), count)
    return starts, starts + rng.uniform(-step, step, starts.shape)


@pytest.mark.parametrize("step", [0.07, 0.4])
def test_the_reference_scene_as_meshes_gets_its_wires_verdicts_outside_a_millimetre(scene, as_meshes, step):
    starts, ends = moves(scene, 5000, step)
    wires, clear = Geometry(scene), Geometry(as_meshes).swept_check(starts, ends).contacts == CLEAR
    assert clear[wires.swept_check(starts, ends, margins=np.array([0.0009])).contacts == CLEAR].all()
    assert not clear[wires.swept_check(starts, ends).contacts != CLEAR].any()
    assert 0.02 < clear.mean() < 0.9


def test_a_gap_between_meshes_is_never_overstated_and_hardly_understated():
    """Flat parts, which stay triangles, against the distance between dense samples of their surfaces."""
    scene = load_scene("clip_on_rail")
    held, fixed = (
        trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles(part.shapes[0].solid)))
        for part in (scene.held, scene.fixed)
    )
    own, near = (
        trimesh.sample.sample_surface(held, 15_000, seed=0)[0],
        KDTree(trimesh.sample.sample_surface(fixed, 400_000, seed=0)[0]),
    )
    geometry, poses = Geometry(scene), moves(scene, 20, 0.02)[1]
    for flange, gap in zip(geometry.frames(poses)[:, FLANGE], geometry.between_objects(poses).clearances, strict=True):
        sampled = near.query(
            np.vstack([own, held.vertices]) @ flange[:, :3].T + flange[:, 3], distance_upper_bound=gap + 0.003
        )[0].min()
        assert 0.95 * sampled - 0.0006 <= gap <= sampled


def changed(scene, **parts):
    values = scene.model_dump(mode="json", exclude_none=True)
    for name, shapes in parts.items():
        values[name] = shapes if name == "obstacles" else values[name] | {"shapes": shapes}
    return Scene.parse(values, "changed")


def test_cylinders_and_turned_boxes_are_swept_as_mujoco_samples_them(scene):
    held = [{"cylinder": {"radius": 0.008, "ends": [[0, -0.04, 0.33], [0.01, 0.04, 0.35]]}}]
    held.append({"box": {"centre": [0, 0.03, 0.24], "size": [0.01, 0.02, 0.12], "rpy": [0.2, 0.1, 0.5]}})
    fixed = [{"box": {"centre": [0.5, 0, 0.376], "size": [0.008, 0.2, 0.008], "rpy": [0, 0.7, 0]}}]
    fixed += [{"cylinder": {"radius": 0.006, "ends": [[0.5, y, 0.15], [0.5, y, 0.38]]}} for y in (-0.1, 0.1)]
    scene = changed(scene, held=held, fixed=fixed)
    geometry, world, verdicts = Geometry(scene), MujocoWorld(scene, 0.003), []
    starts, ends = moves(scene, 150, 0.1)
    for start, end, contact in zip(starts, ends, geometry.swept_check(starts, ends).contacts, strict=True):
        if not 0 < (least := world.least_gap(start, end, 0.001)) < 0.001:
            assert (contact == CLEAR) == (least > 0)
            verdicts.append(least > 0)
    assert 20 < sum(verdicts) < len(verdicts) - 20


@pytest.fixture
def saved(tmp_path, scene):
    """Write a scene whose fixed object is a file, and return the gaps at some poses."""

    def gaps(name, data, **options):
        (tmp_path / "my parts").mkdir(exist_ok=True)
        for file, content in data.items() if isinstance(data, dict) else [(name, data)]:
            (tmp_path / "my parts" / file).write_bytes(content.encode() if isinstance(content, str) else content)
        values = scene.packed()
        values["fixed"]["shapes"] = [{"mesh": {"file": f"my parts/{name}", "position": [0.5, 0, 0.266], **options}}]
        (tmp_path / "scene.yaml").write_bytes(b"\xef\xbb\xbf" + yaml_text(values).replace("\n", "\r\n").encode())
        return Geometry(load_scene(tmp_path / "scene.yaml")).between_objects(scene.find_starts("validation")).clearances

    return gaps


def frame(millimetres=1000):
    bars = [((12, 200, 12), (0, 0, z)) for z in (-110, 110)] + [((12, 12, 232), (0, y, 0)) for y in (-100, 100)]
    return trimesh.util.concatenate(
        [trimesh.creation.box(size).apply_translation(at) for size, at in bars]
    ).apply_scale(millimetres / 1000)


def test_files_as_people_save_them_give_the_same_gaps(saved):
    clean, mesh = saved("a.stl", frame().export(file_type="stl"), units="mm"), frame()
    leaky = trimesh.Trimesh(mesh.vertices, mesh.faces[1:, ::-1])  # inside out, and a triangle short at the bottom
    for name, data, options in [
        ("A.STL", mesh.export(file_type="stl_ascii").replace("\n", "\r\n"), {"units": "mm"}),
        ("solid.stl", b"solid part".ljust(80) + mesh.export(file_type="stl")[80:], {"units": "mm"}),
        ("b.OBJ", frame(1).export(file_type="obj"), {}),
        ("c.ply", frame(100).export(file_type="ply"), {"units": "cm"}),
        ("d.glb", frame(1).export(file_type="glb"), {}),
        ("model.gltf", frame(1).export(file_type="gltf"), {}),
        ("e.stl", leaky.export(file_type="stl"), {"scale": 1e-3}),
        (
            "f.stl",
            mesh.copy().apply_transform(trimesh.transformations.rotation_matrix(-1, (0, 0, 1))).export(file_type="stl"),
            {"units": "mm", "rpy": [0, 0, 1]},
        ),
    ]:
        np.testing.assert_allclose(saved(name, data, **options), clean, rtol=0.05, atol=3e-5, err_msg=name)
    assert clean.min() > 0


@pytest.mark.parametrize(
    ("name", "data", "options", "words"),
    [
        ("a.stl", frame().export(file_type="stl"), {}, "a.stl would be 232 m across; it seems to be in millimetres"),
        ("a.stl", frame(1).export(file_type="stl"), {"units": "mm"}, "check its units"),
        ("a.stl", frame().export(file_type="stl")[:-70], {"units": "mm"}, "a.stl: has 46 of its 48 triangles"),
        ("a.stl", frame().export(file_type="stl_ascii").replace(".", ","), {"units": "mm"}, "decimal comma"),
        ("a.step", "ISO-10303-21;", {}, "export the part from CAD as STL"),
        ("a.stl", {"other.stl": ""}, {}, "a.stl: No such file"),
        ("a.stl", frame().export(file_type="stl"), {"units": "mm", "rpy": [0, 0, 90]}, "radians, not degrees"),
        ("a.stl", frame().export(file_type="stl"), {"unit": "mm"}, "did you mean 'units'"),
        ("a.stl", frame().export(file_type="stl"), {"scale": "0,001"}, "decimals with a point"),
    ],
    ids=range(9),
)
def test_what_is_ambiguous_or_damaged_is_named(saved, name, data, options, words):
    with pytest.raises(InputError, match=words):
        saved(name, data, **options)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.stl").open("wb") as file:
        file.truncate(mesh_files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 256 MB"):
        mesh_files.read_mesh(tmp_path / "huge.stl")


def test_a_bore_stays_a_hole_and_a_start_inside_a_solid_is_refused(scene, tmp_path):
    """A thick pipe is round outside and in, but no capsule may stand for either."""
    pose = scene.find_starts("train")[:1]
    [centre] = Geometry(scene).held_centres(pose)
    trimesh.creation.annulus(0.02, 0.024, 0.08, sections=96).export(tmp_path / "pipe.stl")
    pin = [{"wire": {"radius": 0.004, "points": [[0, 0, 0.25], [0, 0, 0.27]]}}]
    pipe = changed(scene, held=pin, fixed=[{"mesh": {"file": str(tmp_path / "pipe.stl"), "position": centre.tolist()}}])
    assert Geometry(pipe).between_objects(pose).clearances[0] == pytest.approx(0.016, abs=0.0008)
    Rules(pipe, TaskSettings()).check_starts(pose, "starts")
    solid = changed(
        pipe,
        fixed=[
            {"cylinder": {"radius": 0.02, "ends": [(centre + side).tolist() for side in ([0, 0, -0.04], [0, 0, 0.04])]}}
        ],
    )
    with pytest.raises(InputError, match="the held object is inside the fixed object"):
        Rules(solid, TaskSettings()).check_starts(pose, "starts")
    speck = [{"wire": {"radius": 0.001, "points": [centre.tolist()] * 2}}]
    block = changed(scene, held=[{"box": {"centre": [0, 0, 0.26], "size": [0.06] * 3}}], fixed=speck)
    with pytest.raises(InputError, match="the fixed object is inside the held object"):
        Rules(block, TaskSettings()).check_starts(pose, "starts")


def test_a_slot_in_a_round_post_stays_open(scene, tmp_path):
    pose, half = scene.find_starts("train")[:1], np.arcsin(0.003 / 0.02)
    [centre] = Geometry(scene).held_centres(pose)
    outline = [(0.02 * np.cos(a), 0.02 * np.sin(a)) for a in np.linspace(half, 2 * np.pi - half, 120)]
    outline += [(0.008, -0.003), (0.008, 0.003), outline[0]]
    grid = np.array([[(x, y, z) for x, y in outline] for z in np.linspace(-0.1, 0.1, 40)])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    post = np.concatenate([np.stack([a, b, c], axis=2), np.stack([a, c, d], axis=2)]).reshape(-1, 3, 3)
    (tmp_path / "post.stl").write_bytes(mesh_files.stl_bytes(post))
    pin = [{"wire": {"radius": 0.001, "points": [[0, 0, 0.25], [0, 0, 0.27]]}}]
    fixed = [{"mesh": {"file": str(tmp_path / "post.stl"), "position": (centre - (0.015, 0, 0)).tolist()}}]
    assert Geometry(changed(scene, held=pin, fixed=fixed)).between_objects(pose).clearances[0] > 0.0013


def test_a_saved_or_packed_scene_needs_none_of_the_users_files(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "ours").mkdir()
    scene = load_scene(meshed(tmp_path / "theirs", 8)[0])
    identity, packed = scene.identity, scene.packed()
    scene.save(tmp_path / "ours" / "scene.yaml")
    for file in (tmp_path / "theirs").iterdir():
        file.unlink()
    assert load_scene((tmp_path / "ours").rename(tmp_path / "moved") / "scene.yaml").identity == identity
    assert Scene.unpack(packed, "a bag").identity == identity
    packed["held"]["shapes"][0]["mesh"]["file"] = str(next((tmp_path / "moved" / "meshes").iterdir()))
    with pytest.raises(InputError, match="a mesh of its scene is damaged"):
        Scene.unpack(packed, "a bag")


@pytest.mark.parametrize("name", ["s_hook as meshes", "clip_on_rail"])
def test_in_gazebo_holes_stay_holes_and_meshes_touch_where_the_swept_check_says(as_meshes, name):
    pytest.importorskip("gz.sim8")
    from rade_sim.backends.gazebo.simulator import GazeboSimulator

    scene = load_scene(name) if name == "clip_on_rail" else as_meshes
    assert robot_description(scene).count("<mesh ") == 2
    geometry, gazebo, verdicts = Geometry(scene), GazeboSimulator(scene), []
    for start, end in zip(*moves(scene, 30), strict=True):
        assert reset(gazebo, start).contacts[0] == CLEAR
        touched = move(gazebo, end).contacts[0] != CLEAR
        if geometry.swept_check(start[None], end[None], margins=np.array([0.002])).contacts[0] == CLEAR:
            verdicts.append((False, touched))
        elif (geometry.nearest(np.linspace(start, end, 100)).clearances <= 0).sum() > 10:
            verdicts.append((True, touched))
    gazebo.close()
    assert set(verdicts) == {(True, True), (False, False)}
