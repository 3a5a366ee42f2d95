"""How colcon builds this package."""

from setuptools import find_packages, setup

setup(
    name="rade_sim",
    version="0.1.0",
    packages=find_packages(include=["rade_sim*"]),
    package_data={"rade_sim": ["py.typed", "data/*.*", "data/*/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/rade_sim"]),
        ("share/rade_sim", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "monitor = rade_sim.nodes.monitor:main",
            "simulator = rade_sim.nodes.simulator:main",
        ]
    },
)
