"""The whole loop's speed with each replay rule, beside uniform replay's, with a full buffer."""

from arl_policy.learning.settings import REPLAYS
from arl_policy.runs.settings import resolve
from benchmarks.harness import on_one_core, show
from benchmarks.learner import ours


def main() -> None:
    """Print the rates."""
    thesis = {"preset": "thesis-sac", "warmup": 50_000}
    rates = {name: on_one_core(ours, resolve(thesis | {"replay": name})) for name in REPLAYS}
    rows: list[list[object]] = [
        [name, f"{rate:,.0f}", f"{rate / rates['uniform']:.0%}"] for name, rate in rates.items()
    ]
    show(["Replay", "Updates a second", "Of uniform"], rows)
