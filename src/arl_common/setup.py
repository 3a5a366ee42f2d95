"""How colcon builds this package."""

from setuptools import find_packages, setup

setup(
    name="arl_common",
    version="0.1.0",
    packages=find_packages(include=["arl_common*"]),
    package_data={"arl_common": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/arl_common"]),
        ("share/arl_common", ["package.xml"]),
    ],
)
