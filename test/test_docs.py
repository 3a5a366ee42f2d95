"""The manual's examples, run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from ament_index_python import get_package_prefix
from scipy import stats

from arl_policy.runs.storage import read_arrays
from tools import results

PROGRAMS = shlex.quote(f"{get_package_prefix('iiwa_bringup')}/lib/iiwa_bringup")
DOCS = Path(__file__).parents[1] / "docs"


def follow(page, folder, *shortcuts):
    """Write the blocks that name a file, run the others in order, and return what they printed.

    The tests are in the environment already, so `./run` is left out.
    """
    printed = ""
    page = (
        (DOCS / page)
        .read_text()
        .replace("./run ", "")
        .replace("\ntrain ", f"\n{PROGRAMS}/train ")
        .replace("\ndeploy ", f"\n{PROGRAMS}/deploy backend:=kinematic ")
    )
    for written, shorter in shortcuts:
        assert written in page
        page = page.replace(written, shorter)
    for language, name, text in re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page, re.M | re.S):
        if name:
            with (folder / name).open("a") as file:
                file.write(text)
        elif language != "text":
            command = [sys.executable, "-c", text] if language == "python" else ["bash", "-ec", text]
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


def test_the_tutorial_goes_from_cad_to_a_rehearsal(tmp_path):
    shortcuts = (
        ("--validation 100", "--train 2 --test 1 --validation 2"),
        ("out:=runs/mine", "out:=runs/mine steps:=150000 decay_steps:=150000"),
    )
    printed = follow("tutorial.md", tmp_path, *shortcuts)
    assert "Trial 1 of 1, from test 0: success" in printed
    assert "The recording agrees with its joint states." in printed
    assert len(list((tmp_path / "runs" / "mine" / "meshes").glob("*.stl"))) == 2


def test_the_results_tables_follow_from_the_runs_figures():
    page, runs = (DOCS / "results.md").read_text(), results.read()
    for table in results.tables(runs):
        assert table.markdown().strip() in page
    ours, theirs = (runs["thesis"][label]["Test"] for label in ("ASAC10, H_A 20", "SAC"))
    low, high = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert f"{ours.mean() - theirs.mean():+.1f} ({low:+.1f} to {high:+.1f})" in page


def test_the_manuals_links_lead_somewhere():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], page
