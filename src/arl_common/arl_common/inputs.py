"""Reading what users write, and telling them in one line what is wrong with it."""

import copy
import difflib
import functools
import io
import os
import re
import reprlib
import textwrap
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from arl_common.errors import InputError

MAX_YAML_BYTES = 4_000_000
DECIMAL_HINT = " (write decimals with a point, not a comma)"


class Checked(BaseModel):
    """An immutable record that refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in cls.model_fields:
                if str(key).isdecimal():
                    raise ValueError(f"unknown key {key!r}{DECIMAL_HINT}")
                close = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"allowed: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
            if isinstance(values[key], bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"{key}: cannot be {str(values[key]).lower()}")
        return values

    @classmethod
    def parse(cls, values: object, source: object, folder: Path | None = None) -> Self:
        """Validate `values`, or raise an `InputError` that names `source` and the field.

        Files that the values name are looked for in `folder`.
        """
        try:
            return cls.model_validate(values, context={"folder": folder or ""})
        except ValidationError as errors:
            error = errors.errors()[0]
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
        if error["type"] == "value_error":
            problem = str(error["ctx"]["error"])
        elif error["type"] == "missing":
            problem = "is required"
        else:
            expected = "should hold keys and values" if error["type"] == "model_type" else error["msg"]
            given = reprlib.repr(error["input"])
            problem = f"{expected.removeprefix('Input ')}, but is {given}"
            if re.fullmatch(r"[-+]?\d+,\d+", given.strip("'")):
                problem += DECIMAL_HINT
        raise InputError(": ".join(filter(None, (str(source), field, problem))))


def user_path(text: object) -> Path:
    """Return a path as a shell would read it. Launch arguments and files hold a ~ that no shell has seen."""
    return Path(os.path.expanduser(str(text)))  # noqa: PTH111 (unlike Path's, it leaves an unknown ~name alone)


@functools.lru_cache(8)  # the runs of a sweep or a report have copies of one scene
def _parsed(content: bytes) -> Any:
    # The C parser, which Debian installs, refuses {learner: mine:Patient} and crashes on deep nesting.
    return YAML(typ="safe", pure=True).load(content)


def read_yaml(path: Path) -> Any:
    """Return the content of a YAML 1.2 file. A repeated key is an error."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_YAML_BYTES // 10**6} MB")
        return copy.deepcopy(_parsed(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        problem = textwrap.shorten(str(error.problem), 120)
        raise InputError(f"{path}: line {error.problem_mark.line + 1}: {problem}") from None
    except InputError:
        raise
    except (YAMLError, ValueError, AssertionError, RecursionError) as error:
        raise InputError(f"{path}: not readable as YAML in UTF-8: {str(error).splitlines()[0]}") from None


def yaml_text(values: dict[str, Any] | list[Any]) -> str:
    """Return YAML that `read_yaml` reads back exactly, with keys in their given order."""
    yaml = YAML(typ="safe", pure=True)
    nested = isinstance(values, dict) and any(isinstance(value, dict) for value in values.values())
    yaml.default_flow_style = None if nested else False
    yaml.width = 200
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True  # ROS's readers know no anchors
    text = io.StringIO()
    yaml.dump(values, text)
    return text.getvalue()
