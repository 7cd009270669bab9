"""The options of a submission that are single values, and their form in the API."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal, TypedDict

from ._api import Json
from ._errors import InputError


class Resources(TypedDict, total=False):
    """What a task needs. A size is bytes or text such as "2G". A time is a timedelta or text such as "90s"."""

    time_limit: str | timedelta
    memory: str | float
    memory_per_cpu: str | float
    memory_per_gpu: str | float
    cores_per_task: int
    gpus_per_task: int
    gpu_type: str
    exclusive: bool


class Limits(Resources, total=False):
    """What `Batch.retry` can change."""

    max_output: str | float
    disk: str | float
    deadline: str | timedelta
    fpops: float
    fpops_bound: float


class Options(Limits, total=False):
    """Each key means the same as in a job file."""

    name: str
    tasks: int
    first_task: int
    group: int | Literal["auto"]
    stdout: str
    optional: Sequence[str]
    no_validate: Sequence[str]
    allow_empty_cells: bool
    nodes: int
    scale: str
    max_classes: int
    replicas: int
    quorum: int
    urgency: int
    bank: str
    priority: int
    app_version: str
    keywords: Sequence[int]
    size_class: int
    bandwidth: str | int
    sticky: bool
    credit: float
    target_host: int
    target_user: str
    target_team: str
    broadcast: bool


_RESOURCE_KEYS = {
    *Resources.__annotations__,
    *("tasks", "nodes", "scale", "max_classes", "replicas", "quorum", "urgency", "bank"),
}
_SHORT_NAMES = {"n": "tasks", "mem": "memory", "cores": "cores_per_task", "gpus": "gpus_per_task"}
_BYTES = {
    "b": 1,
    **{letter + ending: 1024**power for power, letter in enumerate("kmgt", 1) for ending in ("", "ib")},
    **{letter + "b": 1000**power for power, letter in enumerate("kmgt", 1)},
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def options_json(options: Mapping[str, Any], known: Mapping[str, object]) -> Json:
    """Returns the fields of a submission that `options` set. Only the keys of `known` are allowed."""
    fields: Json = {}
    for key, value in options.items():
        if key not in known:
            nearest = difflib.get_close_matches(_SHORT_NAMES.get(key, key), known, n=1, cutoff=0)
            raise InputError(f"there is no option `{key}`; the nearest is `{nearest[0]}`")
        if value is None:
            continue
        if key in _RESOURCE_KEYS:
            fields.setdefault("resources", {})[key] = _resource_text(key, value)
        elif key in ("max_output", "disk", "bandwidth"):
            fields[key] = _amount(key, value, _BYTES, "500M") if isinstance(value, str) else int(value)
        elif key == "deadline":
            fields["deadline_seconds"] = _seconds(key, value)
        elif key == "app_version":
            fields[key] = _amount(key, value, {"": 100}, "1.05")
        elif key in ("optional", "no_validate", "keywords"):
            fields[key] = as_list(value)
        else:
            fields[key] = value
    return fields


def as_list(values: Any) -> list[Any]:
    """Returns a sequence as a list, and a single value as a list of one."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _resource_text(key: str, value: Any) -> str:
    if key == "time_limit" and not isinstance(value, str):
        return f"{_seconds(key, value)}s"
    if key.startswith("memory") and not isinstance(value, str):
        if 0 < value < _BYTES["m"]:
            raise InputError(f'`{key}` is only {value} bytes; give it with a unit, as in "{value}G" or "{value}M"')
        return f"{value}B"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _seconds(key: str, value: object) -> int:
    return round(value.total_seconds()) if isinstance(value, timedelta) else _amount(key, value, _SECONDS, "2h")


def _amount(key: str, value: object, units: Mapping[str, int], example: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]*)", str(value).strip().lower())
    if match is None or match[2] not in units:
        raise InputError(f"`{key}` is {value!r}; write it as in {example!r}")
    return int(Decimal(match[1]) * units[match[2]])
