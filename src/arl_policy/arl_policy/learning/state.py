"""The form in which a part of a run gives its state for a checkpoint."""

from typing import Any

# Keys to numpy arrays, to values that JSON holds exactly, or to further such dictionaries.
Stored = dict[str, Any]
