"""How colcon builds this package."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="iiwa_bringup",
    version="0.1.0",
    packages=find_packages(include=["iiwa_bringup*"]),
    package_data={"iiwa_bringup": ["py.typed", "data/*.*", "data/*/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/iiwa_bringup"]),
        ("share/iiwa_bringup", ["package.xml"]),
        ("share/iiwa_bringup/launch", [str(path) for path in Path("launch").glob("*.launch.py")]),
        *((f"share/iiwa_bringup/{name}", [str(path) for path in Path(name).iterdir()]) for name in ("config", "urdf")),
    ],
    entry_points={
        "console_scripts": [
            *(f"{node} = iiwa_bringup.nodes.{node}:main" for node in ("arm", "trials", "server", "recorder", "player")),
            *(f"{graph} = iiwa_bringup.launch.starter:main" for graph in ("train", "deploy", "replay")),
            "describe = iiwa_bringup.launch.describer:main",
            *(f"{word} = iiwa_bringup.arm.operator_commands:main" for word in ("confirm", "pause", "resume", "stop")),
        ],
        "rade_sim.planners": ["moveit = iiwa_bringup.nodes.moveit:MoveItPlanner"],
    },
)
