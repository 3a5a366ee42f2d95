"""Declaring a setting: once, in the group of what it configures, with its unit and with when it applies.

A whole run's settings inherit from several groups, so every setting is one flat name in flags, files and code.
"""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, cast

from pydantic import BaseModel, Field

from arl_common.inputs import Checked

# What a setting can be tagged with.
SHAPES_REWARDS = "shapes rewards"  # stored transitions of a run with another value are of no use
SHAPES_UPDATE = "shapes the update"  # another value calls for another compilation
SHAPES_NETWORKS = "shapes the networks"  # networks of a run with another value do not fit
ANY_TASK = "any task"  # it is declared with a scene's settings, but serves Gymnasium environments too


class Condition(NamedTuple):
    """When a setting has any effect. `holds` is given all the settings; `text` completes "applies only"."""

    text: str
    holds: Callable[[Any], bool]


class Facts(NamedTuple):
    """What is declared of a setting beside its type, default and bounds."""

    unit: str = ""
    tags: tuple[str, ...] = ()
    only: Condition | None = None


class Group(Checked):
    """Settings that configure one thing."""

    TITLE: ClassVar[str] = ""


def setting(
    default: Any, text: str, *, unit: str = "", tags: tuple[str, ...] = (), only: Condition | None = None, **bounds: Any
) -> Any:
    """Declare a field of a `Group`. `bounds` are those of pydantic's `Field`."""
    description = f"{text} ({unit})" if unit else text
    extra = cast(Any, {"facts": Facts(unit, tags, only)})
    return Field(default, description=description, json_schema_extra=extra, **bounds)


def facts(kind: type[BaseModel]) -> dict[str, Facts]:
    """Return what is declared of each of a class's settings."""
    extras = {name: cast(Any, field.json_schema_extra) for name, field in kind.model_fields.items()}
    return {name: extra["facts"] if extra else Facts() for name, extra in extras.items()}


def tagged(kind: type[BaseModel], tag: str) -> list[str]:
    """Return the names of a class's settings that have a tag."""
    return [name for name, declared in facts(kind).items() if tag in declared.tags]


def groups(kind: type[BaseModel]) -> dict[str, list[str]]:
    """Return the names of a class's settings under the titles of the groups that declare them."""
    titled = [base for base in kind.__mro__ if issubclass(base, Group) and "TITLE" in vars(base) and base.TITLE]
    return {base.TITLE: [name for name in base.__annotations__ if name in kind.model_fields] for base in titled}


def inapplicable(settings: BaseModel, names: Iterable[str]) -> dict[str, str]:
    """Return, for each of `names` that has no effect among these settings, a line that says when it would."""
    declared = facts(type(settings))
    conditions = {name: declared[name].only for name in names if name in declared}
    return {
        name: f"{name}: applies only {only.text}"
        for name, only in conditions.items()
        if only and not only.holds(settings)
    }


class Discount(Group):
    """Both a task's rewards and a learner's targets depend on it."""

    TITLE = "Discount"
    gamma: float = setting(0.92, "discount", gt=0, lt=1, tags=(SHAPES_REWARDS, ANY_TASK))
