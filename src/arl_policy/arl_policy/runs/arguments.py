"""The arguments of training, described once for `arl train`, `arl sweep` and the launch file."""

from typing import Literal, NamedTuple, get_args, get_origin

from arl_common.declaration import facts, groups
from arl_policy.runs.settings import PRESETS, Settings, as_typed


class Argument(NamedTuple):
    """One argument. Its value is passed on as typed; `Settings` alone checks it."""

    name: str
    description: str
    switch: bool = False
    group: str = ""  # the title of the settings that it belongs with

    @property
    def flag(self) -> str:
        """The name on a command line."""
        return "--" + self.name.replace("_", "-")


def setting_arguments() -> list[Argument]:
    """Return `preset`, `config` and each setting."""
    arguments = [
        Argument("preset", f"settings to begin from: default, {', '.join(PRESETS)}"),
        Argument("config", "a YAML file of settings, which override the preset's"),
    ]
    declared = facts(Settings)
    for title, names in groups(Settings).items():
        for name in names:
            field = Settings.model_fields[name]
            only = declared[name].only
            choices = f": {', '.join(get_args(field.annotation))}" if get_origin(field.annotation) is Literal else ""
            condition = f"; applies only {only.text}" if only else ""
            description = f"{field.description}{choices}{condition} (default {as_typed(field.default)})"
            arguments.append(Argument(name, description, switch=field.annotation is bool, group=title))
    return arguments


def training_arguments() -> list[Argument]:
    """Return what `Run.prepare` takes."""
    return [
        Argument("out", "the run folder to make (default: a new one under ./runs)"),
        Argument("resume", "a run folder to go on with; steps or episodes may set a new total"),
        *setting_arguments(),
    ]
