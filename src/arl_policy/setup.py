"""How colcon builds this package."""

from setuptools import find_packages, setup

setup(
    name="arl_policy",
    version="0.1.0",
    packages=find_packages(include=["arl_policy*"]),
    package_data={"arl_policy": ["py.typed", "data/*.*", "data/*/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/arl_policy"]),
        ("share/arl_policy", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "arl = arl_policy.cli.main:main",
            "policy = arl_policy.nodes.policy:main",
            "trainer = arl_policy.nodes.trainer:main",
        ]
    },
)
