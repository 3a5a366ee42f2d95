"""The reference scene as meshes: its speed beside the wires', and how long a large mesh takes to get ready."""

import os
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import on_one_core, scratch, show
from rade_sim.scene.mesh_files import stl_bytes
from rade_sim.scene.schema import load_scene
from rade_sim.scene.shapes import Wire

MOVES, WORLDS = 100_000, 1024


def tube(wire: Wire, sides: int, spacing: float) -> np.ndarray:
    """Return the triangles of a wire that lies in a plane x = constant, as CAD would sweep a circle along it."""
    points, radius = np.array(wire.points), wire.radius
    ways = np.diff(points, axis=0)
    headings = np.unwrap(np.arctan2(ways[:, 2], ways[:, 1]))
    if closed := (points[0] == points[-1]).all():
        headings = np.unwrap(np.append(headings, headings[0]))
    rings = []  # each is a centre, a heading and a radius
    for k, way in enumerate(ways):
        rings += [
            (points[k] + share * way, headings[k], radius)
            for share in np.linspace(0, 1, 2 + int(np.linalg.norm(way) / spacing))
        ]
        if k + 1 < len(headings):
            turns = np.linspace(headings[k], headings[k + 1], 2 + int(abs(headings[k + 1] - headings[k]) * sides / 6))
            rings += [(points[k + 1], heading, radius) for heading in turns[1:-1]]
    if closed:
        rings.append(rings[0])
    else:
        tips = [way / np.linalg.norm(way) for way in (-ways[0], ways[-1])]
        caps = [
            [
                (points[end] + radius * np.sin(a) * tips[end], headings[end], radius * np.cos(a))
                for a in np.linspace(0, np.pi / 2, sides // 4 + 1)[1:]
            ]
            for end in (0, -1)
        ]
        rings = [*caps[0][::-1], *rings, *caps[1]]
    centres, headings, radii = (np.array(part)[:, None] for part in zip(*rings, strict=True))
    around = np.linspace(0, 2 * np.pi, sides + 1)
    offsets = np.broadcast_arrays(np.cos(around), -np.sin(around) * np.sin(headings), np.sin(around) * np.cos(headings))
    grid = centres + radii[..., None] * np.stack(offsets, axis=-1)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.concatenate([np.stack([a, c, b], axis=2), np.stack([a, d, c], axis=2)]).reshape(-1, 3, 3)


def meshed(folder: Path, sides: int = 24, spacing: float = 1.0) -> tuple[Path, int]:
    """Write the reference scene with both objects as STL files. Return its file, and the larger mesh's triangles."""
    from arl_common.inputs import yaml_text

    scene, counts = load_scene(), []
    values = scene.packed()
    for name in ("held", "fixed"):
        surface = tube(getattr(scene, name).shapes[0].wire, sides, spacing)
        (folder / f"{name}.stl").write_bytes(stl_bytes(surface * 1000))
        values[name]["shapes"] = [{"mesh": {"file": f"{name}.stl", "units": "mm"}}]
        counts.append(len(surface))
    (folder / "scene.yaml").write_text(yaml_text(values))
    return folder / "scene.yaml", max(counts)


def ready(path: Path | str) -> tuple[float, float]:
    """Return the seconds from a scene file to its first swept move, and then the environment's moves a second."""
    from rade_sim.env import RadeVectorEnv

    began, rng = time.perf_counter(), np.random.default_rng(0)
    env = RadeVectorEnv(WORLDS, path, "validation")
    env.reset(seed=0)
    env.step(np.zeros((WORLDS, 7)))
    seconds, made, going, began = time.perf_counter() - began, 0, WORLDS, time.perf_counter()
    while made < MOVES:
        _, _, terminated, truncated, _ = env.step(rng.uniform(-1, 1, (WORLDS, 7)))
        made, going = made + going, WORLDS - int((terminated | truncated).sum())
    return seconds, made / (time.perf_counter() - began)


def main() -> None:
    """Print both, for meshes of three sizes. Only the kernels are in the cache."""
    os.environ["ARL_CACHE"] = str(scratch())
    on_one_core(ready, meshed(scratch(), 8)[0])
    on_one_core(ready, "s_hook")
    _, wires = on_one_core(ready, "s_hook")
    rows: list[list[object]] = [["wires", "", "", f"{wires:,.0f}", "100%"]]
    for sides, spacing in ((24, 1.0), (100, 0.00092), (320, 0.000293)):
        path, count = meshed(scratch(), sides, spacing)
        (first, rate), (again, _) = on_one_core(ready, path), on_one_core(ready, path)
        rows.append([f"{count:,}", f"{first:.1f} s", f"{again:.1f} s", f"{rate:,.0f}", f"{rate / wires:.0%}"])
    show(["Triangles of the larger mesh", "Ready", "Ready, cached", "Moves a second", "Of the wires'"], rows)
