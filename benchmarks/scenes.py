"""The default recipe, unchanged, on each packaged scene besides the reference."""

from benchmarks.harness import result, scratch, show, timed, training_command
from rade_sim.scene.schema import PACKAGED


def main() -> None:
    """Print the seconds of `./run train`, and its success on the scene's 100 validation starts."""
    rows: list[list[object]] = []
    for name in sorted(set(PACKAGED) - {"s_hook"}):
        seconds = timed(training_command(True, folder := scratch(), scene=name))
        rows.append([name, f"{seconds:.0f} s", f"{result(folder)['starts']['validation']['success']:.0%}"])
    show(["Scene", "Whole command", "Validation success"], rows)
