"""Writing to files that users also write by hand."""

import io
import shlex
import stat
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import user_path
from arl_common.process import printable
from rade_sim.scene.schema import PACKAGED


def own_scene_file(name: str) -> Path:
    """Return the path of a scene that may be changed."""
    if name in PACKAGED:
        raise InputError(f"{name} is packaged, and is not to be changed; copy {PACKAGED[name]}")
    return user_path(name).resolve()


def new_scene_file(name: str) -> Path:
    """Return the path of a scene that is to be written under that name."""
    return user_path(name if name.lower().endswith((".yaml", ".yml")) else f"{name}.yaml")


def suggest_starts(path: Path) -> None:
    """Say that a new scene has been written, and what it needs next."""
    print(printable(f"Wrote {path}. Next: arl scene starts {shlex.quote(str(path))}"))


def add_configurations(path: Path, additions: dict[str, np.ndarray], under: str | None = None) -> None:
    """Append joints (n, 7) to named lists, at the top of a file or `under` a key. Comments and other values stay."""
    if path.exists() and not path.stat().st_mode & stat.S_IWUSR:
        raise InputError(f"{path}: is read-only")
    yaml = YAML()
    yaml.width = 200
    yaml.indent(sequence=4, offset=2)
    document = (yaml.load(path.read_bytes()) if path.exists() else None) or {}
    if under and not document.get(under):
        document[under] = {}
    lists = document[under] if under else document
    for name, configurations in additions.items():
        if name in lists and sum(lists[name] is other for other in lists.values()) > 1:
            raise InputError(f"{path}: {name}: is an alias of another list, or has one; write each out")
        for joints in configurations.round(4).tolist():
            row = CommentedSeq(joints)
            row.fa.set_flow_style()
            lists.setdefault(name, []).append(row)
    text = io.StringIO()
    yaml.dump(document, text)
    write_atomically(path, text.getvalue())
