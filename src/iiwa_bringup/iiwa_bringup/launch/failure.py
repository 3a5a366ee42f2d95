"""How a node's failure is told. It is imported by `ros2 launch` too, so it needs only the standard library."""


def death(name: str) -> str:
    """Return the cause for which a trial is aborted when a node fails."""
    return f"the {name} node has died"


def failure(name: str, status: int) -> str:
    """Return how a node failed. A negative `status` is the signal that killed it, as in `subprocess`."""
    if status < 0:
        return f"the {name} node was killed by signal {-status}"
    return f"the {name} node exited with status {status}"
