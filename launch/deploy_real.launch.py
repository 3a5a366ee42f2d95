"""Run trials on the real arm, or rehearse. `iiwa_bringup.graph` says what runs; this only hands it to ros2 launch."""

from launch import LaunchDescription

from iiwa_bringup.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    """Return the description that ros2 launch asks for."""
    return launch_description(__file__, "deploy")
