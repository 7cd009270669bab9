"""Submit tasks to a muster project, and get their answers.

import muster

project = muster.connect()
batch = project.submit("fold", params={"kelvin": [280, 300]}, args=["--heat", "{kelvin}"], outputs=["fold.out"])
for task in batch.as_completed():
    print(task.params, task.outputs["fold.out"].read_text())
"""

from ._batch import Batch
from ._errors import BatchError, InputError, MusterError, OutputError, ServerError, TaskError, UnreachableError
from ._project import App, Project, connect
from ._submission import BatchOutput
from ._task import Output, Task
from ._waiting import BatchStatus

__all__ = [
    "App",
    "Batch",
    "BatchError",
    "BatchOutput",
    "BatchStatus",
    "InputError",
    "MusterError",
    "Output",
    "OutputError",
    "Project",
    "ServerError",
    "Task",
    "TaskError",
    "UnreachableError",
    "connect",
]
