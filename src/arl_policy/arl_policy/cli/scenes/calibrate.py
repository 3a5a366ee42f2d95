"""`arl scene calibrate`: write the scene as the real arm has found it."""

import shlex
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.inputs import read_yaml, user_path
from arl_common.process import printable
from arl_common.tables import Table
from rade_sim.planning.calibration import PRIOR, Calibration, RecordedConfigurations, calibrated_scene, dropped_lines
from rade_sim.scene.schema import load_scene
from rade_sim.scene.writing import write_new_scene

WORST = {"touches": 0.0015, "starts": 0.008}  # metres by which a taught configuration may miss after the fit


def main(given: dict[str, Any]) -> None:
    """Fit, print the offsets and the residual, and write the new scene unless the taught joints disagree."""
    scene = load_scene(given["scene"])
    source = user_path(given["poses"])
    taught = RecordedConfigurations.parse(read_yaml(source), source)
    calibration = Calibration(scene, taught, source)
    fit = calibration.fit()
    scales = np.tile(np.repeat([1000, 180 / np.pi], 3), 2)  # to millimetres and degrees
    cells = [
        f"{value:.2f} ± {error:.2f}" for value, error in zip(fit.offsets * scales, fit.deviations * scales, strict=True)
    ]
    labels = [f"{part}, {how}" for part in ("Fixed object", "Grasp") for how in ("shift (mm)", "turn (degrees)")]
    rows = [[label, *cells[3 * k : 3 * k + 3]] for k, label in enumerate(labels)]
    print(Table("", ["", "x", "y", "z"], rows).text())
    before, after = (1000 * np.sqrt(np.mean(misses**2)) for misses in (fit.before, fit.after))
    print(f"Residual: {after:.2f} mm RMS over {len(fit.after)} poses; it was {before:.2f} mm.")
    if (fit.deviations[:6] > PRIOR[:6] / 2).any():
        print("The poses leave part of the fixed object's pose open. Touch it at more places, from more sides.")
    places = [(name, k) for name, values in taught for k in range(len(values))]
    worst = int(np.argmax(np.abs(fit.after) / [WORST[name] for name, _ in places]))
    name, k = places[worst]
    if abs(fit.after[worst]) > WORST[name]:
        raise InputError(f"{source}: {name}[{k}] misses by {abs(fit.after[worst]) * 1000:.1f} mm; no scene was written")
    out = user_path(given.get("out") or f"{user_path(given['scene']).stem}-calibrated.yaml")
    calibrated, dropped = calibrated_scene(scene, fit.offsets)
    notes = dropped_lines(dropped)
    write_new_scene(out, calibrated, f"Calibrated, with a residual of {after:.2f} mm RMS.", *notes)
    print(printable(f"Wrote {out}, with the starts moved along. The obstacles are where they were."))
    if notes:
        print(*notes, printable(f"To make new ones: arl scene starts {shlex.quote(str(out))}"), sep="\n")
