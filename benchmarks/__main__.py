"""`./run benchmark [NAME...]`: time this project beside its peers. docs/performance.md describes each."""

import argparse
import importlib

QUICK = ("learner", "replay", "moves", "graph", "gazebo")
LONG = (
    *("start_up", "default", "thesis", "memory", "pendulum", "meshes", "scenes", "bags", "commands", "nodes"),
    *("adversary", "puzzle", "fine_tuning", "goals", "touch", "touch_times", "cuda"),
)


def main() -> None:
    """Run the named benchmarks, one after the other."""
    parser = argparse.ArgumentParser(prog="./run benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(QUICK)} (the default), {', '.join(LONG)}")
    names = parser.parse_args().names or QUICK
    for name in set(names) - {*QUICK, *LONG}:
        parser.error(f"{name!r} is none of {', '.join(QUICK + LONG)}")
    for name in names:
        print(f"\n{name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").main()


if __name__ == "__main__":
    main()
