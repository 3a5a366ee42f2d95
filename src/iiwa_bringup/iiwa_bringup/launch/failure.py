"""How a node's failure is told. It is imported by `ros2 launch` too, so it needs only the standard library."""


def death(name: str) -> str:
    """Return the cause for which a trial is aborted when a node fails."""
    return f"the {name} node has died"


def failure(name: str, status: int) -> str:
    """Say how a node failed."""
    return f"the {name} node " + (f"was killed by signal {-status}" if status < 0 else f"exited with status {status}")
