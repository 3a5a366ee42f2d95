"""From a bag's path to its scored episodes, with a progress bar."""

from pathlib import Path
from typing import TYPE_CHECKING

from arl_common.optional import require
from arl_common.terminal import progress_bar
from rade_sim.scene.schema import load_scene

if TYPE_CHECKING:
    from arl_policy.bags.scoring import Scored

READING_SHARE = 0.6  # of the time; the rest is scoring


def read_and_score(
    bag: Path | str,
    scene: str | None = None,
    topic: str | None = None,
    joints: list[str] | None = None,
    *,
    prefer_own: bool = False,
) -> "Scored":
    """Score a bag in `scene`. Its own serves if none is given, or if it has one and `prefer_own`."""
    require("bags")
    from arl_policy.bags.recording import read_recording
    from arl_policy.bags.scoring import score

    other = load_scene(scene) if scene else None
    with progress_bar("Scoring", brief=True) as show:
        recording = read_recording(str(bag), topic, joints, lambda share: show(READING_SHARE * share))
        other = None if prefer_own and recording.info else other
        return score(recording, other, lambda share: show(READING_SHARE + (1 - READING_SHARE) * share))
