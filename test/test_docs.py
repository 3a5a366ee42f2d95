"""The manual's examples, run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

from arl_policy.storage import read_arrays

DOCS = Path(__file__).parents[1] / "docs"


def follow(page, folder):
    """Write the blocks that name a file, run the others in order, and return what they printed."""
    printed = ""
    for language, name, text in re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S):
        if name:
            with (folder / name).open("a") as file:
                file.write(text)
        elif language != "text":
            command = (
                [sys.executable, "-c", text]
                if language == "python"
                else ["bash", "-ec", text.replace("./run ", f"{DOCS.parent}/run ")]
            )
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=1200)
            assert done.returncode == 0, text + done.stdout + done.stderr
            printed += done.stdout
    return printed


def test_extending(tmp_path):
    assert "Success on test starts" in follow("extending.md", tmp_path)
    slider, pendulum = (
        read_arrays(path)["schedule"] for path in sorted(tmp_path.glob("runs/*/checkpoint.safetensors"))
    )
    assert pendulum["protagonist"]["updates"] > 0
    assert slider["protagonist"]["replay"]["weights"].std() > 0
    assert slider["adversary"]["replay"]["rows"][:, -2].max() > 0.1  # paid for its distance
