"""How colcon builds this package."""

from setuptools import find_packages, setup

setup(
    name="sake_gripper_driver",
    version="0.1.0",
    packages=find_packages(include=["sake_gripper_driver*"]),
    package_data={"sake_gripper_driver": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/sake_gripper_driver"]),
        ("share/sake_gripper_driver", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "gripper = sake_gripper_driver.nodes.gripper:main",
            "simulated_servo = sake_gripper_driver.simulated:main",
        ]
    },
)
