"""The loop of `benchmarks.learner`, with its updates on the GPU and on one core."""

from arl_policy.runs.prerequisites import check_device
from arl_policy.runs.settings import resolve
from benchmarks.harness import on_one_core, show
from benchmarks.learner import SHAPES, ours


def main() -> None:
    """Print the updates a second."""
    rows: list[list[object]] = []
    for width, batch in SHAPES:
        given = {"preset": "thesis-sac", "hidden": [width, width], "batch": batch}
        check_device(gpu := resolve(given | {"device": "cuda"}))
        rates = [on_one_core(ours, settings) for settings in (gpu, resolve(given))]
        rows.append([f"2x{width}, batch {batch}", *(f"{rate:,.0f}" for rate in rates)])
    show(["Updates a second", "cuda", "cpu"], rows)
