"""A batch: following it, getting its answers, and mending it."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from ._api import Api, Json, log, transfer_pool
from ._errors import BatchError, InputError
from ._fetch import FetchFolder
from ._frame import to_frame
from ._options import Limits, options_json
from ._progress import progress_bar
from ._submission import BatchOutput
from ._task import Task
from ._waiting import BatchStatus, Watch, batch_error

if TYPE_CHECKING:
    import pandas

TASKS_PER_COLLECTION = 10_000


class Batch:
    """A batch of tasks on the server. `Project.submit` and `Project.batch` return one."""

    def __init__(self, api: Api, id: int, progress: bool | None, text_params: Collection[str]) -> None:
        self.id = id
        self._api = api
        self._route = f"batches/{id}"
        self._progress = progress
        self._text_params = text_params
        self._columns: list[str] = []

    def __repr__(self) -> str:
        return f"<muster batch {self.id}>"

    def __int__(self) -> int:
        return self.id

    def status(self) -> BatchStatus:
        return BatchStatus.from_json(self._api.call("GET", self._route))

    def details(self) -> dict[str, Any]:
        """Returns what `muster batch show --json` prints: time left, failures by cause, and obstacles."""
        details: Json = self._api.call("GET", f"{self._route}/details")
        return details

    def output(self, name: str) -> BatchOutput:
        """Names an output of this batch's tasks, for the `each` or `inputs` of a later stage."""
        return BatchOutput(self.id, name)

    def as_completed(self, timeout: float | None = None) -> Iterator[Task]:
        """Yields each task as it finishes, beginning with those that already have. Failed tasks are yielded too.

        Raises `BatchError` if the batch cannot go on, and `TimeoutError` if it has not ended after `timeout` seconds.
        """
        watch = Watch(self._api, timeout)
        position = 0
        with progress_bar(f"Batch {self.id}", 0, "task", self._progress) as bar:
            while True:
                page = self._api.call("GET", f"{self._route}/finished", after=position, contents=True)
                status = BatchStatus.from_json(page["batch"])
                position = page["next"]
                bar.total = status.tasks
                for task in self._tasks_of(page):
                    bar.update(min(1, status.finished - bar.n))
                    yield task
                if page["tasks"]:
                    watch.note_progress()
                elif status.has_ended:
                    break
                else:
                    bar.refresh()
                    watch.pause(status)
        self._warn_of_purged(status)

    def wait(self, timeout: float | None = None) -> Self:
        """Returns once every task has an answer.

        Raises `BatchError`, with the causes, if the batch ends otherwise or cannot go on, and `TimeoutError` after
        `timeout` seconds.
        """
        watch = Watch(self._api, timeout)
        with progress_bar(f"Batch {self.id}", 0, "task", self._progress) as bar:
            while True:
                status = self.status()
                bar.total = status.tasks
                bar.update(status.finished - bar.n)
                if status.has_ended:
                    break
                watch.pause(status)
        if status.validated < status.tasks:
            summary = f"has ended with {status.failed} failed and {status.cancelled} cancelled of {status.tasks} tasks"
            raise batch_error(self.id, summary, self.details())
        return self

    def tasks(self) -> Iterator[Task]:
        """Yields all the tasks as they are now, in the order of their numbers."""
        for page in self._pages():
            yield from page

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a row for each task as it is now, with its parameters, its outputs, its state and what ran.

        An output that is one line in every task becomes a column of text or numbers. Any other is an `Output`.
        """
        self._warn_of_purged(self.status())
        return to_frame(self.tasks())

    def fetch(self, to: str | os.PathLike[str], *, partial: bool = False, delete: bool = False) -> Path:
        """Saves each answer as `to`/TASK/NAME, writes `to`/index.csv, and returns the folder.

        Then raises `BatchError` if a task has no answer, unless `partial` is true. With `delete`, the project may
        delete the outputs that were saved.
        """
        status = self.status()
        marker = f"batch {self.id} of {status.app}, submitted at {status.create_time}\n"
        folder = FetchFolder(Path(to).expanduser(), marker)
        saved: list[int] = []
        with (
            progress_bar("Fetching", status.validated, "task", self._progress) as bar,
            transfer_pool() as pool,
        ):
            for page in self._pages():
                for task, is_saved in zip(page, pool.map(folder.save, page), strict=True):
                    if is_saved:
                        saved.append(task.number)
                        bar.update()
        folder.save_index(lambda file: self._api.download(f"{self._route}/index.csv", file))
        folder.sync()
        for start in range(0, len(saved), TASKS_PER_COLLECTION):
            self._api.call("POST", f"{self._route}/collect", saved[start : start + TASKS_PER_COLLECTION], delete=delete)
        if len(saved) < status.tasks and not partial:
            raise BatchError(
                f"only {len(saved)} of the {status.tasks} tasks of batch {self.id} have outputs, which are now in "
                f"{folder.path}; {status.tasks - status.finished} are unfinished, {status.failed} failed, "
                f"{status.cancelled} were cancelled, and any others' outputs are deleted. Call `wait` first, or pass "
                "partial=True"
            )
        return folder.path

    def retry(self, tasks: Iterable[Task | int] | None = None, **limits: Unpack[Limits]) -> int:
        """Runs the failed tasks again, or else `tasks`, with new limits such as `memory="8G"`. Returns their number."""
        request: Json = {}
        if tasks is not None:
            request["tasks"] = [task.number if isinstance(task, Task) else int(task) for task in tasks]
        if limits:
            request["limits"] = options_json(limits, Limits.__annotations__)
        outcome = self._api.call("POST", f"{self._route}/retry", request)
        return int(outcome["retried"] + outcome["reopened"])

    def cancel(self) -> int:
        """Cancels the unfinished tasks, and returns their number. The answers so far can still be fetched."""
        return int(self._api.call("POST", f"{self._route}/cancel")["cancelled"])

    def pause(self) -> None:
        """Stops sending tasks. Those that hosts already have go on."""
        self._api.call("POST", f"{self._route}/pause")

    def resume(self) -> None:
        self._api.call("POST", f"{self._route}/resume")

    def set(self, *, name: str | None = None, urgency: int | None = None) -> None:
        change = {key: value for key, value in [("name", name), ("urgency", urgency)] if value is not None}
        if not change:
            raise InputError("give `name` or `urgency`")
        self._api.call("PATCH", self._route, change)

    def retire(self, *, force: bool = False) -> None:
        """Lets the project delete the batch's files. Unless every output has been fetched, this needs `force`."""
        self._api.call("POST", f"{self._route}/retire", force=force)

    def _pages(self) -> Iterator[list[Task]]:
        start = 0
        while tasks := self._tasks_of(self._api.call("GET", f"{self._route}/tasks", contents=True, **{"from": start})):
            yield tasks
            start = tasks[-1].number + 1

    def _tasks_of(self, page: Json) -> list[Task]:
        # Only a first page has the order of the columns.
        self._columns = page["columns"] or self._columns
        return [Task.from_json(self._api, self.id, task, self._columns, self._text_params) for task in page["tasks"]]

    def _warn_of_purged(self, status: BatchStatus) -> None:
        if status.purged:
            log.warning("The project has deleted its records of %d tasks of batch %d", status.purged, self.id)
