"""Turns a batch's tasks into a DataFrame."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ._cells import from_text
from ._task import Output, Task

if TYPE_CHECKING:
    import pandas

_FACTS = ("state", "input", "version", "platform", "host", "run_seconds", "cpu_seconds", "peak_memory", "failure")
_MAX_LINE_BYTES = 1024


def to_frame(tasks: Iterable[Task]) -> "pandas.DataFrame":
    import pandas

    params: dict[int, dict[str, Any]] = {}
    facts: dict[int, list[Any]] = {}
    outputs: dict[str, dict[int, Output]] = defaultdict(dict)
    for task in tasks:
        params[task.number] = task.params
        facts[task.number] = [getattr(task, fact) for fact in _FACTS]
        for name, output in (task.outputs if task.ok else {}).items():
            outputs[name][task.number] = output
    frame = pandas.DataFrame(list(params.values()), index=list(params))
    frame.index.name = "task.number" if "task" in frame else "task"
    for name, by_task in outputs.items():
        frame[f"output.{name}" if name in frame else name] = pandas.Series(_values(by_task))
    for position, fact in enumerate(_FACTS):
        frame[f"task.{fact}" if fact in frame else fact] = [row[position] for row in facts.values()]
    return frame


def _values(outputs: dict[int, Output]) -> dict[int, Any]:
    """Returns the outputs' lines if each has only one, as numbers if they all are. Otherwise returns the outputs."""
    lines = {}
    for number, output in outputs.items():
        if output.is_folder or output.deleted or output.size > _MAX_LINE_BYTES:
            return outputs
        line = output.read_text(errors="replace").strip()
        if not line.replace("\t", " ").isprintable() or "\ufffd" in line:
            return outputs
        lines[number] = line
    values = {number: _number(line) for number, line in lines.items()}
    return lines if any(isinstance(value, str) for value in values.values()) else values


def _number(line: str) -> Any:
    """Reads the ways in which programs write numbers, such as 1E5 and nan. The names 007, 2_1 and 12e3456 stay text."""
    if line.removeprefix("-").isdecimal() or not line:
        return from_text(line)
    try:
        number = float(line)
    except ValueError:
        return line
    has_overflowed = math.isinf(number) and "inf" not in line.lower()
    return line if "_" in line or has_overflowed else number
