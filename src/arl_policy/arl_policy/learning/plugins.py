"""Finding a learner, a priority rule or a start chooser that a setting names as `module:name`."""

import pkgutil
from typing import Any

from arl_common.errors import InputError


def find(setting: str, place: str, kind: type) -> Any:
    """Return what is at `place`, which must be a subclass or an instance of `kind`."""
    try:
        found = pkgutil.resolve_name(place)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{setting}: {place}: {error}; is its folder on PYTHONPATH?") from None
    if not (issubclass(found, kind) if isinstance(found, type) else isinstance(found, kind)):
        raise InputError(f"{setting}: {place} is no {kind.__name__}")
    return found
