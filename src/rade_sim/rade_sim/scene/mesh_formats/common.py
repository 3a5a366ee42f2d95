"""What the formats share: their limits, their text, and signs that a file was cut short."""

import codecs
import re

import numpy as np

from arl_common.errors import InputError
from arl_common.inputs import DECIMAL_HINT

CUT_SHORT = "is cut short; copy or export it again"
NO_SURFACE = "has no triangles, only points or lines; export the part's surfaces"


def plain_text(data: bytes) -> bytes:
    """Return a text file with Unix line ends. It is not decoded, as only names can be other than ASCII."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("is in UTF-16; save it as UTF-8")
    if re.search(rb"^[ \t]*+(vertex|v)?[-+.\de \t]*+,\d", data[:100_000], re.MULTILINE):
        raise InputError(f"has a decimal comma{DECIMAL_HINT}")
    return data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def ends_within_line(text: bytes) -> bool:
    """Tell whether the last line lacks its line break."""
    return not text.rstrip(b" \t").endswith(b"\n")


def check_last_face(text: bytes, triangles: np.ndarray, vertices: int, faces: int) -> None:
    """Refuse a file that ends with a face and no line break, if the face may have lost a digit or a corner."""
    if not ends_within_line(text):
        return
    last_index = re.search(rb"\d+$", text[-20:])
    may_go_on = len(triangles) != faces or (last_index and 10 * int(last_index[0]) <= vertices)
    if may_go_on and is_open(triangles):
        raise InputError("seems to be cut short in its last line; if it is whole, end that line with a line break")


def is_open(triangles: np.ndarray) -> bool:
    """Tell whether a surface has a rim, as one that has lost faces does."""
    points = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(-1, 3)
    edges = np.sort(np.stack([points, np.roll(points, 1, axis=1)], axis=2).reshape(-1, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]
    return bool((np.unique(edges @ [points.size, 1], return_counts=True)[1] % 2).any())
