"""`arl bag eval` on one hour and on ten, made by repeating four recorded trials at the real recorder's rates."""

import dataclasses
import json
import os
import struct
import subprocess
import time
from pathlib import Path

from rosbags.rosbag2 import Reader

from arl_policy.bags.definitions import JOINT_STATE, typestore
from arl_policy.bags.writer import BagWriter
from benchmarks.harness import ARL, on_one_core, scratch, show

SOURCE = Path(__file__).parents[1] / "test" / "fixtures" / "trials" / "bag"
# A rehearsal hurries, so it has too few of these. They are repeated after every so many joint states.
BY_THE_CLOCK = {"markers": 10, "diagnostics": 10, "state": 5, "arm_status": 50}


def long_bag(folder: Path, hours: float) -> None:
    """Write the bag, flushing four times a second."""
    bag, store = BagWriter(folder), typestore()
    with Reader(SOURCE) as reader:
        channels = {link.topic: bag.add_topic(link.topic, link.msgtype, store) for link in reader.connections}
        messages = [(link.topic, link.msgtype, data) for link, _, data in reader.messages()]
    periodic = {topic: data for topic, _, data in messages if Path(topic).name in BY_THE_CLOCK}
    stamps = [struct.unpack_from("<iI", data, 4) for _, kind, data in messages if kind == JOINT_STATE]
    span, steps, states = stamps[-1][0] - stamps[0][0] + 1, sum(kind.endswith("/Moves") for _, kind, _ in messages), 0
    for repeat in range(round(hours * 3600 / span)):
        for topic, kind, data in messages:
            now = 10**18 + states * 10**7
            if kind == JOINT_STATE:
                data, states = (
                    data[:4] + struct.pack("<i", struct.unpack_from("<i", data, 4)[0] + repeat * span) + data[8:],
                    states + 1,
                )
                for name, last in periodic.items():
                    if not states % BY_THE_CLOCK[Path(name).name]:
                        bag.write(channels[name], now, last)
                if not states % 25:
                    bag.flush()
            elif kind.endswith(("/Moves", "/MoveResults")):
                message = store.deserialize_cdr(data, kind)
                shifts = {"step": repeat * steps, "stamp": repeat * span}
                changes = {name: getattr(message, name) + by for name, by in shifts.items() if hasattr(message, name)}
                data = bytes(store.serialize_cdr(dataclasses.replace(message, **changes), kind))  # type: ignore[type-var]
            elif topic in periodic or (repeat and topic.endswith("run_info")):
                continue
            bag.write(channels[topic], now, data)
    bag.close()


def main() -> None:
    """Print the whole command's seconds and peak memory."""
    rows: list[list[object]] = []
    subprocess.run([*ARL, "bag", "eval", SOURCE], capture_output=True, check=True)  # so that the kernels are compiled
    for hours in (1, 10):
        on_one_core(long_bag, folder := scratch() / "bag", hours)
        began = time.perf_counter()
        with (folder.parent / "result.json").open("w+") as file:
            process = subprocess.Popen([*ARL, "bag", "eval", folder, "--json"], stdout=file, stderr=subprocess.DEVNULL)
            usage, seconds = os.wait4(process.pid, 0)[2], time.perf_counter() - began
            file.seek(0)
            summary = json.load(file)["summary"]
        size = sum(file.stat().st_size for file in folder.iterdir())
        episodes = f"{summary['successes']} of {summary['count']}"
        rows.append([hours, f"{size / 1e6:.0f} MB", episodes, f"{seconds:.1f} s", f"{usage.ru_maxrss / 1e6:.2f} GB"])
    show(["Hours at 100 Hz", "Bag", "Successes", "Scored in", "Peak memory"], rows)
