"""Writing a new scene file for a user to keep."""

import os
from pathlib import Path
from typing import Any

from arl_common.errors import InputError
from arl_common.inputs import yaml_text
from rade_sim.scene.schema import Scene


def write_new_scene(path: Path, scene: Scene, *comments: str) -> None:
    """Write a scene that names the user's own mesh files, by their paths from it. An existing file is left alone."""

    def relative(values: Any) -> Any:
        if isinstance(values, dict):
            return {
                k: os.path.relpath(v, path.absolute().parent) if k == "file" else relative(v) for k, v in values.items()
            }
        return list(map(relative, values)) if isinstance(values, list) else values

    values = scene.model_dump(mode="json", exclude_none=True)
    values |= {name: relative(values[name]) for name in ("robot", "held", "fixed", "obstacles")}
    for name in ("held", "fixed"):
        if "centre" not in getattr(scene, name).model_fields_set:  # so that it follows when the user moves the shapes
            del values[name]["centre"]
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("".join(f"# {comment}\n" for comment in comments) + yaml_text(values))
    except FileExistsError:
        raise InputError(f"{path}: exists; choose another name") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
