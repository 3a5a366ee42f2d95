"""Where a scene puts its two objects: moving them, and telling how one scene differs from another."""

import hashlib
from typing import Any

import numpy as np

from rade_sim.scene.schema import Part, Scene
from rade_sim.scene.shapes import Box, Cylinder, Wire, rotation

Outline = dict[str, Any]
SAME = 2e-5  # metres within which a moved object counts as the same object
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


def outline(scene: Scene) -> Outline:
    """Return what `violation` needs to know of a scene, as values that JSON holds."""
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


def _offset(before: dict[str, Any], after: dict[str, Any]) -> np.ndarray | None:
    """Return the shift of an object's centre and its rotation vector; None if it is not the same object."""
    from scipy.spatial.transform import Rotation

    old, new = np.array(before["points"]), np.array(after["points"])
    if before["shapes"] != after["shapes"] or old.shape != new.shape:
        return None
    faint = 1e-5 * np.eye(3)  # decides a rotation that the points leave open, as about a straight wire
    best_fit = Rotation.align_vectors(np.vstack([new - new[0], faint]), np.vstack([old - old[0], faint]))[0]
    rigid = np.abs(best_fit.apply(old - old[0]) - (new - new[0])).max() < SAME
    return np.append(new[0] - old[0], best_fit.as_rotvec()) if rigid else None


def violation(trained: Outline, scene: Scene, millimetres: float, rotation_per_mm: float) -> str | None:
    """Say how a scene differs from the one of an outline by more than a pose error of `millimetres`, if it does.

    The error rotates the object by `rotation_per_mm` degrees for each mm.
    """
    present = outline(scene)
    radians_per_mm = np.radians(rotation_per_mm)
    for name in ("robot", "obstacles", "task"):
        old, new = trained[name], present[name]
        if old != new:
            if not isinstance(old, dict):
                return f"{name} differs"
            keys = [key for key in old if old[key] != new[key]]
            return f"{name}.{keys[0]} differs"
    offsets = {}
    for name, title in _OBJECTS.items():
        offset = _offset(trained[name], present[name])
        if offset is None:
            return f"{name}.shapes or {name}.centre differs by more than a change of pose"
        # The grasp's axes rotate with the flange, so its whole change may fall on one of the base's.
        sizes = np.linalg.norm(offset.reshape(2, 3), np.inf if name == "fixed" else 2, axis=1)
        offsets[title] = sizes / (0.001, radians_per_mm)
    if np.sum(list(offsets.values()), axis=0).max() <= millimetres + 0.01:
        return None
    moves = [
        f"{title} has moved by up to {shift:.1f} mm and {np.degrees(angle * radians_per_mm):.2f} degrees"
        for title, (shift, angle) in offsets.items()
        if max(shift, angle) > 0.01
    ]
    bound = f"{millimetres:g} mm and {np.degrees(millimetres * radians_per_mm):g} degrees on each axis"
    return f"{', and '.join(moves)}; it was trained for {bound}, in all"
