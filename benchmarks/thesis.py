"""One thesis SAC run on one core, and a sweep of them on one worker and on two."""

from benchmarks.harness import ARL, on_one_core, result, scratch, show, timed

SWEEP = ["sweep", "--preset", "thesis-sac", "--seeds", "12"]


def main() -> None:
    """Print the times of the whole commands."""
    out = scratch()
    seconds = on_one_core(timed, [*ARL, "train", "--preset", "thesis-sac", "--out", str(out)])
    updates = result(out)["training"]["updates"]
    one, two = (timed([*ARL, *SWEEP, "--workers", count, "--out", str(scratch())]) for count in "12")
    rows: list[list[object]] = [
        ["thesis-sac, 10,000 episodes", f"{seconds:.1f} s for {updates:,} updates"],
        [f"arl {' '.join(SWEEP)}", f"{one:.0f} s on one worker, {two:.0f} s on two: {one / two:.2f} times as fast"],
    ]
    show(["Command", "Measured"], rows)
