"""The errors that the client raises."""

import re


class MusterError(Exception):
    """The base of all the errors of this package."""


class InputError(MusterError, ValueError):
    """An argument cannot be sent to the project. Nothing was submitted."""


class ServerError(MusterError):
    """The server refused a request, or failed. `reason` is its explanation, and `status` the HTTP status."""

    def __init__(self, reason: str, status: int) -> None:
        super().__init__(reason, status)
        self.reason = reason
        self.status = status

    def __str__(self) -> str:
        return printable(self.reason)


class UnreachableError(MusterError):
    """The server did not answer, although the request was repeated."""


class BatchError(MusterError):
    """A batch has ended without an answer for every task, or cannot go on until someone acts."""


class TaskError(MusterError):
    """The outputs of a task that has no answer were asked for."""


class OutputError(MusterError):
    """An output is deleted or damaged, or cannot be saved safely."""


def printable(text: str) -> str:
    """Replaces the control characters with which a volunteer's text could command a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)
