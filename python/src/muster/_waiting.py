"""A batch's status, and what to do between two looks at it."""

import re
import time
from dataclasses import dataclass, fields

from ._api import Api, Json, log
from ._errors import BatchError, printable

MIN_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 1.0
MIN_DETAILS_SECONDS = 5.0
# The details take the server long for a large batch, so the pause afterwards is at least this many times as long.
DETAILS_PAUSE_FACTOR = 50


@dataclass(frozen=True)
class BatchStatus:
    """A batch's counts of tasks at one moment."""

    id: int
    name: str | None
    app: str
    state: str
    paused: bool
    tasks: int
    validated: int
    failed: int
    cancelled: int
    waiting: int
    """The tasks that wait for an earlier stage."""
    held: int
    """The tasks whose parent in an earlier stage has failed."""
    purged: int
    """The finished tasks whose records the project has deleted."""
    create_time: int

    @staticmethod
    def from_json(json: Json) -> "BatchStatus":
        return BatchStatus(**{field.name: json[field.name] for field in fields(BatchStatus)})

    @property
    def finished(self) -> int:
        return self.validated + self.failed + self.cancelled

    @property
    def has_ended(self) -> bool:
        return self.finished >= self.tasks and self.state != "running"

    @property
    def is_blocked(self) -> bool:
        """Whether the batch is paused, or has only held tasks left."""
        return self.paused or (self.held > 0 and self.finished + self.held == self.tasks)


class Watch:
    """Paces the polling of a batch, reports what the batch waits for, and ends a wait that would never end."""

    def __init__(self, api: Api, timeout: float | None) -> None:
        self._api = api
        self._timeout = timeout
        self._started = time.monotonic()
        self._next_details_at = self._started + MIN_DETAILS_SECONDS
        self._delay = MIN_POLL_SECONDS
        self._reported: set[str] = set()

    def note_progress(self) -> None:
        self._delay = MIN_POLL_SECONDS

    def pause(self, status: BatchStatus) -> None:
        if self._timeout is not None and time.monotonic() - self._started >= self._timeout:
            raise TimeoutError(f"batch {status.id} is still running, with {status.finished} of {status.tasks} finished")
        if status.is_blocked or time.monotonic() >= self._next_details_at:
            self._check_details(status.id)
        time.sleep(self._delay)
        self._delay = min(1.5 * self._delay, MAX_POLL_SECONDS)

    def _check_details(self, id: int) -> None:
        asked_at = time.monotonic()
        details = self._api.call("GET", f"batches/{id}/details")
        if blocked := self._find_blocked(details):
            cause = "" if blocked is details else f", because batch {blocked['id']} cannot"
            raise batch_error(id, f"cannot go on{cause}", blocked)
        for reason in _reasons(details):
            # A reason is not reported again just because its counts or times have changed.
            key = re.sub(r"[0-9.]", "", reason.partition("\n")[0])
            if key not in self._reported:
                self._reported.add(key)
                log.warning("Batch %d: %s", id, reason)
        now = time.monotonic()
        self._next_details_at = now + max(MIN_DETAILS_SECONDS, DETAILS_PAUSE_FACTOR * (now - asked_at))

    def _find_blocked(self, details: Json) -> Json | None:
        """Returns the details of the batch, or of an earlier stage that it needs, if that cannot go on by itself."""
        if BatchStatus.from_json(details).is_blocked or details["stuck"]:
            return details
        if details["exhausted"] and not details["waiting"]:
            return details
        instances = details["results"]
        if details["exhausted"] or instances["unsent"] + instances["in_progress"] + instances["pending"] == 0:
            for parent in details.get("waits_for", []):
                if blocked := self._find_blocked(self._api.call("GET", f"batches/{parent}/details")):
                    return blocked
        return None


def batch_error(id: int, summary: str, details: Json) -> BatchError:
    return BatchError("\n".join([f"batch {id} {summary}", *_reasons(details)]))


def _program_stderr(report: str) -> str:
    """Returns a volunteer's report without the BOINC client's markup, indented to continue a reason."""
    text = re.sub(r"<core_client_version>.*|<!\[CDATA\[|\]\]>|</?(message|stderr_txt)>", "", report)
    return "\n  ".join(line for line in text.splitlines() if line)


def _reasons(details: Json) -> list[str]:
    reasons = list(details["obstacles"])
    for failure in details["failures"]:
        example = failure["example"]
        lines = [f"{failure['cause']} ({failure['count']} attempts, such as of task {example['task']})"]
        lines += [failure["difference"], _program_stderr(example["stderr"]), *failure["advice"]]
        reasons.append("\n  ".join(line for line in lines if line))
    if advice := details.get("retry_with"):
        limits = dict(advice["limits"])
        limits.update(limits.pop("resources", {}))
        if seconds := limits.pop("deadline_seconds", None):
            limits["deadline"] = f"{seconds}s"
        arguments = ", ".join(f"{key}={value!r}" for key, value in limits.items())
        reasons.append(f"To run the tasks with higher limits: project.batch({details['id']}).retry({arguments})")
    return [printable(reason) for reason in reasons]
