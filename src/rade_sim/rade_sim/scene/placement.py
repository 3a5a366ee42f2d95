"""Where a scene puts its two objects: moving them, and telling how one scene differs from another."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from arl_common.errors import InputError
from rade_sim.scene.schema import Part, Scene
from rade_sim.scene.shapes import Box, Cylinder, Wire, rotation

Outline = dict[str, Any]
SAME = 0.001  # metres within which a moved object counts as the same object; typed numbers are rounded
UNMOVED = 5e-5  # metres and radians
_WELL_APART = 0.373  # of the largest distance; no round ratio, so that rounding does not decide
_POSE_FIELDS = {"points", "ends", "centre", "position", "rpy"}
_OBJECTS = {"fixed": "the fixed object", "held": "the grasp"}


def moved(part: Part, transform: np.ndarray) -> dict[str, Any]:
    """Return the scene file's values for an object that a transform (3, 4) has moved."""
    from scipy.spatial.transform import Rotation

    def shifted(points: Any) -> Any:
        return (np.array(points) @ transform[:3, :3].T + transform[:3, 3]).round(7).tolist()

    values = part.model_dump(mode="json", exclude_none=True)
    for shape in values["shapes"]:
        [solid] = shape.values()
        solid |= {name: shifted(solid[name]) for name in _POSE_FIELDS - {"rpy"} if name in solid}
        if "rpy" in solid:
            rotated = Rotation.from_matrix(transform[:3, :3] @ rotation(solid["rpy"]))
            solid["rpy"] = rotated.as_euler("xyz").round(8).tolist()
    return values | {"centre": shifted(values["centre"])}


def _anchors(part: Part) -> list[list[float]]:
    """Return the centre, then points that move with each shape."""
    points = [np.array([part.centre])]
    for solid in (shape.solid for shape in part.shapes):
        if isinstance(solid, Wire | Cylinder):
            points.append(np.array(solid.points if isinstance(solid, Wire) else solid.ends))
        else:
            origin = np.array(solid.centre if isinstance(solid, Box) else solid.position)
            points.append(origin + 0.1 * np.vstack([np.zeros(3), rotation(solid.rpy).T]))
    return np.vstack(points).tolist()


def own_axes(part: Part) -> np.ndarray:
    """Return axes (3, 3), as rows, that follow from an object's shapes alone, and so turn with it in any scene.

    The y and z axes point to the first of its points that are well apart. About a straight wire, the vertical decides.
    """
    origin, *others = np.array(_anchors(part)[1:])
    offsets = np.array(others) - origin
    axes: list[np.ndarray] = []
    for _ in range(2):
        if np.linalg.norm(offsets, axis=1).max() < SAME:
            offsets = np.array([up - sum((up @ axis) * axis for axis in axes) for up in np.eye(3)[::-1]])
        lengths = np.linalg.norm(offsets, axis=1)
        first = np.argmax(lengths > _WELL_APART * lengths.max())
        axes.append(offsets[first] / lengths[first])
        offsets = offsets - np.outer(offsets @ axes[-1], axes[-1])
    return np.array([np.cross(axes[0], axes[1]), *axes])


def outline(scene: Scene) -> Outline:
    """Return what `compare` needs to know of a scene, as values that JSON holds."""
    values = scene.geometry_values()
    found: Outline = {name: values.get(name) for name in ("robot", "obstacles", "task")}
    for name in _OBJECTS:
        solids = [(kind, solid) for shape in values[name]["shapes"] for kind, solid in shape.items()]
        sizes = [
            (kind, {key: value for key, value in solid.items() if key not in _POSE_FIELDS}) for kind, solid in solids
        ]
        found[name] = {
            "shapes": hashlib.sha256(repr(sizes).encode()).hexdigest()[:16],
            "points": _anchors(getattr(scene, name)),
        }
    return found


class Comparison(NamedTuple):
    """How a scene differs from another that has the same arm and objects."""

    differences: list[str]  # a phrase for each
    fixed_offset: np.ndarray  # (6,): the shift of the fixed object's centre, and its rotation vector


def _offset(before: dict[str, Any], after: dict[str, Any]) -> tuple[np.ndarray, float] | None:
    """Return the offset (6,) of an object about its old centre, and how far (m) the centre has moved within it.

    Return None if it is not the same object.
    """
    from scipy.spatial.transform import Rotation

    if before["shapes"] != after["shapes"] or len(before["points"]) != len(after["points"]):
        return None
    (old_centre, *old), (new_centre, *new) = np.array(before["points"]), np.array(after["points"])
    old_middle, new_middle = np.mean(old, axis=0), np.mean(new, axis=0)
    faint = 1e-5 * np.eye(3)  # decides a rotation that the points leave open, as about a straight wire
    best_fit = Rotation.align_vectors(np.vstack([new - new_middle, faint]), np.vstack([old - old_middle, faint]))[0]
    if np.abs(best_fit.apply(old - old_middle) - (new - new_middle)).max() > SAME:
        return None
    carried = best_fit.apply(old_centre - old_middle) + new_middle
    return np.append(carried - old_centre, best_fit.as_rotvec()), float(np.linalg.norm(new_centre - carried))


def compare(known: Outline, scene: Scene) -> Comparison:
    """Compare a scene with that of an outline. Raise an `InputError` unless they have the same arm and objects."""
    present = outline(scene)
    if known["robot"]["model"] != scene.robot.model:
        raise InputError(f"its arm is the {known['robot']['model']}, not the {scene.robot.model}")
    differences, offsets = [], {}
    for name, title in _OBJECTS.items():
        found = _offset(known[name], present[name])
        if found is None:
            raise InputError(f"{name}.shapes differs by more than a change of pose")
        offsets[name], centre_shift = found
        shift, angle = np.linalg.norm(offsets[name].reshape(2, 3), axis=1)
        if max(shift, angle / 10) > UNMOVED:
            differences.append(f"{title} has moved by {shift * 1000:.1f} mm and {np.degrees(angle):.1f} degrees")
        if centre_shift > SAME:
            differences.append(f"{name}.centre has moved by {centre_shift * 1000:.1f} mm within the object")
    for name in ("robot", "task"):
        differences += [f"{name}.{key} differs" for key, value in known[name].items() if value != present[name][key]]
    if known["obstacles"] != present["obstacles"]:
        differences.append("the obstacles differ")
    return Comparison(differences, offsets["fixed"])
