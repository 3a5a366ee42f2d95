"""Where compiled code and other derived things are kept. The folder may be deleted whenever nothing is running."""

import os
from pathlib import Path

from platformdirs import user_cache_path

CACHE = Path(os.environ.get("ARL_CACHE") or user_cache_path("arl")).absolute()
