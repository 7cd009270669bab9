"""A connection to a project, through which batches are submitted and found."""

import os
import secrets
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, Unpack

from ._api import Api, Json
from ._batch import Batch
from ._cells import Rows
from ._errors import InputError, MusterError, ServerError, UnreachableError
from ._options import Options, as_list, options_json
from ._submission import Each, Inputs, Params, Submission
from ._uploads import Uploads
from ._waiting import BatchStatus

# A mistyped address should fail soon, so the first call is not repeated for long.
MAX_FIRST_RETRY_SECONDS = 10.0


def connect(
    server: str | None = None, token: str | None = None, *, retry_seconds: float = 600, progress: bool | None = None
) -> "Project":
    """Connects to the project at `server`, by default MUSTER_SERVER, with `token`, by default MUSTER_TOKEN.

    While the server does not answer, each later call is repeated for `retry_seconds`. Progress bars are drawn in a
    terminal or a notebook, unless `progress` says otherwise.
    """
    server = (server or os.environ.get("MUSTER_SERVER", "")).strip()
    token = (token or os.environ.get("MUSTER_TOKEN", "")).strip()
    if not server:
        raise InputError("give the project's address as `server`, or set MUSTER_SERVER")
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(
            "give your token as `token`, or set MUSTER_TOKEN; make one in the project's portal, or ask its admin for "
            "`muster token create --submitter NAME`"
        )
    api = Api(server, token, min(retry_seconds, MAX_FIRST_RETRY_SECONDS))
    try:
        api.call("GET", "storage")
    except MusterError:
        api.close()
        raise
    api.retry_seconds = retry_seconds
    return Project(api, progress)


@dataclass(frozen=True)
class App:
    """A program that the project runs. `versions` are as the API lists them."""

    name: str
    title: str
    deprecated: bool
    versions: list[dict[str, Any]]


class Project:
    """A project, as one submitter sees it. `connect` returns one."""

    def __init__(self, api: Api, progress: bool | None) -> None:
        self._api = api
        self._progress = progress
        self._text_params: dict[int, set[str]] = {}

    def __repr__(self) -> str:
        return f"<muster project at {self._api.server}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. Batches go on running, and a later call connects again."""
        self._api.close()

    def apps(self) -> list[App]:
        listed = self._api.call("GET", "apps")
        return [App(app["name"], app["title"], app["deprecated"], app["versions"]) for app in listed]

    def batch(self, id: int | str) -> Batch:
        """Returns the batch that has this id, or else the newest batch of this name."""
        if not isinstance(id, str) or id.isdecimal():
            return self._batch(self._api.call("GET", f"batches/{int(id)}")["id"])
        named = self.batches(name=id)
        if not named:
            raise InputError(f"no batch is named {id!r}; see `batches`")
        return self._batch(named[-1].id)

    def batches(
        self, *, name: str | None = None, app: str | None = None, state: str | None = None
    ) -> list[BatchStatus]:
        """Lists your batches, oldest first."""
        found: list[BatchStatus] = []
        after = 0
        while page := self._api.call("GET", "batches", after=after, name=name, app=app, state=state):
            found.extend(map(BatchStatus.from_json, page))
            after = found[-1].id
        return found

    def submit(
        self,
        app: str,
        *,
        args: str | Iterable[object] = (),
        table: "Rows | None" = None,
        params: Params | None = None,
        each: Each | None = None,
        inputs: Inputs = (),
        outputs: str | Sequence[str] = (),
        after: Batch | int | str | Iterable[Batch | int | str] = (),
        batch: Batch | int | str | None = None,
        key: str | None = None,
        allow_infeasible: bool = False,
        **options: Unpack[Options],
    ) -> Batch:
        """Creates all the tasks or none, and returns their batch.

        There is a task for every combination of a row of `table`, a value of each of `params`, and a file of each of
        `each`. Without any of them, `tasks` says how many there are.

        args: The program's arguments. "{kelvin}" stands for the task's parameter, and "{}" for its number.
        table: A list of dicts, or a DataFrame.
        params: The values of each parameter, such as {"kelvin": [280, 300], "seed": range(1, 101)}.
        each: For each name in the task's folder, a list of paths or bytes, or `earlier.output(name)`.
        inputs: For each name, a path, bytes or `earlier.output(name)`. A path may name a column, as in "{file}".
        outputs: The files, folders ("results/") and patterns ("*.dat") that come back.
        after: Batches that must succeed first, or their ids or names.
        batch: An existing batch, to which the tasks are added.
        key: Any text. A second submission with this key returns the first one's batch, and creates nothing.
        options: Such as `time_limit="2h"`, `memory="4G"`, `stdout="out.txt"` and `name`, as in a job file.
        """
        with tempfile.TemporaryDirectory(prefix="muster-") as scratch:
            uploads = Uploads(self._api, Path(scratch))
            submission = Submission(uploads)
            fields = submission.fields
            fields.update(options_json(options, Options.__annotations__), app=app, outputs=as_list(outputs))
            fields["after"] = [self._id_of(parent) for parent in as_list(after)]
            fields["batch"] = None if batch is None else self._id_of(batch)
            submission.set_arguments(args)
            if table is not None:
                submission.set_table(table)
            submission.add_params(params or {})
            submission.add_inputs(inputs)
            submission.add_each(each or {})
            request = {"submissions": [fields], "allow_infeasible": allow_infeasible}
            forecast = self._send(request, uploads, key)
        for warning in forecast["warnings"]:
            warnings.warn(warning, stacklevel=2)
        inherited = [self._text_params.get(parent["batch"], ()) for parent in fields.get("each_outputs", [])]
        self._text_params.setdefault(forecast["batch"], set()).update(submission.text_params, *inherited)
        return self._batch(forecast["batch"])

    def _send(self, request: Json, uploads: Uploads, key: str | None) -> Json:
        missing = uploads.find_missing()
        # With the caller's own key the batch may exist already, and a dry run could refuse it now.
        if missing and key is None:
            [trial] = self._api.call("POST", "batches", {**request, "dry_run": True})
            if "refusal" in trial:
                raise ServerError(trial["refusal"], 400)
        if missing:
            uploads.send(missing, self._progress)
        key = secrets.token_hex(16) if key is None else str(key)
        try:
            forecasts: list[Json] = self._api.call("POST", "batches", {**request, "key": key})
        except UnreachableError as error:
            advice = f"the batch may have been made; to make it only once, submit it again with key={key!r}"
            raise UnreachableError(f"{error}; {advice}") from error
        return forecasts[0]

    def _id_of(self, batch: Batch | int | str) -> int:
        return int(self.batch(batch) if isinstance(batch, str) else batch)

    def _batch(self, id: int) -> Batch:
        return Batch(self._api, id, self._progress, self._text_params.get(id, set()))
