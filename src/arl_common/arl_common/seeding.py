"""Random generators. Each part of a run owns one, so no part's draws depend on another's."""

import zlib

import numpy as np


def generator(seed: int, part: str, episode: int = 0) -> np.random.Generator:
    """Return the generator of `part`. Parts that take a new one each episode have no state to checkpoint."""
    return np.random.Generator(np.random.SFC64([seed, zlib.crc32(part.encode()), episode]))
