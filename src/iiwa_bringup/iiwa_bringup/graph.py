"""The graphs, each described once as plain data. The launch files and `./run` both start these lists."""

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from arl_common.errors import InputError
from arl_common.inputs import Checked, user_path
from arl_common.optional import require
from arl_common.process import LOOPBACK, ONE_THREAD
from arl_common.protocol import ROLES
from arl_policy.bags.opening import read_and_score
from arl_policy.evaluation.acceptance import refusal
from arl_policy.runs.arguments import Argument, training_arguments
from arl_policy.runs.arm_limits import TrainingLimits, check_resumed
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import POLICY_FILE, load_actor, scene_differences
from arl_policy.runs.settings import Settings
from iiwa_bringup.arm.profile import PROFILE_FILE, Profile
from iiwa_bringup.launch.options import GraphOptions, SharedOptions, claim
from iiwa_bringup.launch.processes import (
    NodeSpec,
    Place,
    arm_nodes,
    gazebo_environment,
    hardware_nodes,
    simulated_gripper,
)
from iiwa_bringup.trials.plan import ResumedTrials, TrialOptions, plan_trials
from rade_sim.backends.registry import KINEMATIC
from rade_sim.scene.schema import Scene
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, FolderSettings, TaskSettings

SERVER_NAMESPACE = "/arl"


class Graph(NamedTuple):
    """What to start, and a line for the user."""

    namespace: str
    environment: dict[str, str]
    nodes: list[NodeSpec]
    announcement: str
    folder: Path  # from which the nodes read
    claims: contextlib.ExitStack  # keep other launches from its namespace and its arm, for as long as they are held


class DeployOptions(GraphOptions):
    """The graph's arguments in a deployment."""

    real_time: bool = Field(False, description="on kinematic and gazebo, do not hurry through moves (rviz implies it)")
    interval: float = Field(
        0.0, ge=0, le=3600, description="seconds of rest between trials, in which to move the fixed object (default 0)"
    )


class ReplayOptions(SharedOptions):
    """The arguments of replaying a bag."""

    bag: str = Field(description="a rosbag2 folder or file, or a folder of trials (required)")
    scene: str | None = Field(None, description="the scene to use; a bag that does not hold its own needs one")
    topic: str = Field("", description="the topic of joint states, if the bag has several")
    joints: str = Field("", description="the seven joints' names with spaces between, if not like A1 or joint_1")
    rate: float = Field(1.0, gt=0, description="how many times as fast as it was recorded (default 1)")
    loop: bool = Field(False, description="play it over and over (default false)")
    rviz: bool = Field(True, description="start rviz (default true)")


def _split(given: dict[str, str], kind: type[Checked]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the arguments that are fields of `kind`, and the others."""
    own = {name: value for name, value in given.items() if name in kind.model_fields}
    return own, {name: value for name, value in given.items() if name not in own}


def _graph(
    place: Place, settings: TaskSettings, nodes: list[NodeSpec], title: str, claims: contextlib.ExitStack
) -> Graph:
    network = {} if settings.capabilities.is_hardware else LOOPBACK  # a driver may run on another machine
    environment = network | ONE_THREAD | gazebo_environment(place.namespace)
    return Graph(place.namespace, environment, nodes, f"{title}\nNamespace: {place.namespace}", place.folder, claims)


def _check_transfer(settings: Settings, scene: Scene) -> None:
    """Refuse to move an arm by a policy from another scene, unless it mostly succeeds from each start of this one."""
    policy = Path(str(settings.init)) / POLICY_FILE
    if not scene_differences(policy, scene):
        return
    rules = Rules(scene, settings)
    actor = load_actor(policy, rules)
    for number, start in enumerate(scene.find_starts("train")):
        if reason := refusal(rules, actor, start, np.zeros(6)):
            raise InputError(f"init: at train {number}, {reason}; first train it on this scene in simulation")


def training_graph(given: dict[str, str]) -> Graph:
    """Check the launch arguments, make or reopen the run folder, and describe the nodes that train it."""
    own, rest = _split(given, GraphOptions)
    options = GraphOptions.parse(own, "")
    profile: Profile | None = None
    limits: dict[str, str] = {}
    if "resume" in rest and Run(rest["resume"]).settings.capabilities.is_hardware:
        limits, rest = _split(rest, TrainingLimits)

    def check(settings: Settings, scene: Scene | None) -> None:
        """Refuse what cannot run before the folder is made, and keep the arm's profile."""
        nonlocal profile
        if not scene:
            raise InputError("env: a Gymnasium environment trains in one process; use arl train")
        if settings.capabilities.is_hardware:
            stored = settings.check_real_limits()
            if "resume" in rest:
                check_resumed(stored, limits)
        if settings.init and not settings.capabilities.can_teleport and "resume" not in rest:
            _check_transfer(settings, scene)
        profile = options.check(settings, scene, claims)

    with contextlib.ExitStack() as claims:
        namespace = options.claim_namespace(claims)
        run = Run.prepare(rest, check)
        assert profile is not None
        settings = run.settings
        place = Place(run.path, namespace, run.scene, options.deadline)
        nodes = [
            place.node("arl_policy", "trainer", "trainer", leader=True),
            place.node("rade_sim", "monitor", "monitor"),
            *(place.node("arl_policy", "policy", role) for role in ROLES),
        ]
        if settings.capabilities.can_teleport:
            nodes.append(place.node("rade_sim", "simulator", "simulator", gui=options.gui))
        else:
            arm = {"planner": options.planner, "attended": options.attended or settings.capabilities.is_hardware}
            nodes += arm_nodes(place, profile, [node.name for node in nodes], options.records(settings), **arm)
        nodes += hardware_nodes(
            place, settings.capabilities, run.scene.find_starts("train")[0], rviz=options.rviz, gui=options.gui
        )
        return _graph(place, settings, nodes, f"Run folder: {run.path}", claims.pop_all())


def deployment_graph(given: dict[str, str]) -> Graph:
    """Check the launch arguments, make the folder of the trials, and describe the nodes that run them."""
    own, rest = _split(given, DeployOptions)
    options = DeployOptions.parse(own, "")
    trials = plan_trials(rest)
    settings = trials.settings
    if trials.serve and options.interval:
        raise InputError("interval: cannot be given with serve, as the caller decides when a goal begins")
    if trials.serve and not options.namespace:  # callers must know where to find it
        options = options.model_copy(update={"namespace": SERVER_NAMESPACE})
    if isinstance(trials, ResumedTrials) and settings.capabilities.is_hardware and not options.robot:
        options = options.model_copy(update={"robot": str(trials.folder / PROFILE_FILE)})
    with contextlib.ExitStack() as claims:
        namespace = options.claim_namespace(claims)
        profile = options.check(settings, trials.scene, claims)
        home = np.empty(0) if settings.capabilities.is_hardware else trials.home()
        place = Place(trials.make_folder(), namespace, trials.scene, options.deadline)
        claim(claims, str(place.folder.resolve()), f"resume: another launch is running the trials of {place.folder}")
        attended = options.attended is not False
        if trials.serve:
            leader = place.node("iiwa_bringup", "server", "server", leader=True)
        else:
            pace = {"attended": attended, "interval": options.interval}
            leader = place.node("iiwa_bringup", "trials", "trials", leader=True, **pace)
        nodes = [
            leader,
            place.node("rade_sim", "monitor", "monitor", requester=leader.name),
            place.node("arl_policy", "policy", "protagonist"),
        ]
        watched = [node.name for node in nodes]
        if not settings.capabilities.is_hardware:
            port, servo = simulated_gripper(place)
            profile = profile.model_copy(update={"gripper": port})
            nodes.append(servo)
        arm: dict[str, Any] = {
            "planner": options.planner,
            "attended": attended,
            "serve": trials.serve,
            "gui": options.gui,
            "earlier_home": trials.earlier_home,
            "home": home.tolist(),
            "real_time": options.real_time or options.rviz or options.gui,
        }
        nodes += arm_nodes(place, profile, watched, options.records(settings), **arm)
        nodes += hardware_nodes(place, settings.capabilities, home, rviz=options.rviz, gui=options.gui)
        title = "\n".join(
            [*trials.remarks, f"{'Goals' if trials.serve else 'Trials'} on {settings.backend}: {place.folder}"]
        )
        return _graph(place, settings, nodes, title, claims.pop_all())


def replay_graph(given: dict[str, str]) -> Graph:
    """Check the bag, and describe the nodes that play it through the monitor."""
    options = ReplayOptions.parse(given, "")
    if options.rviz:
        require("rviz")
    rules = read_and_score(options.bag, options.scene, options.topic, options.joints.split()).rules
    with contextlib.ExitStack() as claims:
        folder = Path(claims.enter_context(tempfile.TemporaryDirectory(prefix="arl-replay-")))
        place = Place(folder, options.claim_namespace(claims), rules.scene, options.deadline)
        unchecked = {"backend": KINEMATIC.name, "shield": False} | EXACT
        settings = FolderSettings(kind="replay", **rules.settings.task_values() | unchecked)
        rules.scene.save(folder / "scene.yaml")
        (folder / "settings.yaml").write_text(settings.as_yaml())
        playing = options.model_dump(include={"topic", "joints", "rate", "loop"})
        bag = str(user_path(options.bag).absolute())
        nodes = [
            place.node("iiwa_bringup", "player", "player", leader=True, bag=bag, **playing),
            place.node("rade_sim", "monitor", "monitor", player="player"),
            *hardware_nodes(place, KINEMATIC, np.empty(0), rviz=options.rviz, gui=False),
        ]
        return _graph(place, settings, nodes, f"Bag: {options.bag}", claims.pop_all())


class Launch(NamedTuple):
    """A launch file's arguments, and the function that makes its graph of those that were given."""

    arguments: list[Argument]
    describe: Callable[[dict[str, str]], Graph]


def _arguments(*kinds: type[Checked]) -> list[Argument]:
    return [Argument(name, str(field.description)) for kind in kinds for name, field in kind.model_fields.items()]


LAUNCHES = {
    "train": Launch([*training_arguments(), *_arguments(GraphOptions)], training_graph),
    "deploy": Launch(_arguments(TrialOptions, DeployOptions), deployment_graph),
    "replay": Launch(_arguments(ReplayOptions), replay_graph),
}
