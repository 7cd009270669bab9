"""Calls the project's API. A call is repeated while the server is unreachable or restarting."""

import ipaddress
import json
import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeVar

import httpx

from ._errors import InputError, ServerError, UnreachableError

T = TypeVar("T")
Json = dict[str, Any]

log = logging.getLogger("muster")

# A large submission is answered only once all its tasks are stored.
TIMEOUT = httpx.Timeout(600, connect=20)
TEMPORARY_STATUSES = {408, 429, 502, 503, 504}
FIRST_RETRY_DELAY_SECONDS = 0.2
MAX_RETRY_DELAY_SECONDS = 5.0
MAX_CONCURRENT_TRANSFERS = 4

_this_thread = threading.local()


@contextmanager
def transfer_pool() -> Iterator[ThreadPoolExecutor]:
    """Returns threads that stop repeating their calls once the block is left, so that Ctrl-C does not wait for them."""
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(MAX_CONCURRENT_TRANSFERS, initializer=lambda: setattr(_this_thread, "stop", abandoned))
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


class Api:
    def __init__(self, server: str, token: str, retry_seconds: float) -> None:
        url = _parse_url(server)
        if url.scheme == "http" and not _is_loopback(url.host):
            warnings.warn("the token is sent unencrypted; use an https address", stacklevel=3)
        self.server = server
        self.retry_seconds = retry_seconds
        self._url = url
        self._token = token

    @cached_property
    def _client(self) -> httpx.Client:
        return httpx.Client(
            base_url=f"{self.server.rstrip('/')}/api/v1/",
            headers={"Authorization": f"Bearer {self._token}"},
            timeout=TIMEOUT,
            mounts={f"all://{self._url.netloc.decode()}": None} if _is_loopback(self._url.host) else None,
        )

    def close(self) -> None:
        """A later call connects again, because batches and outputs outlive a `with` block."""
        if client := vars(self).pop("_client", None):
            client.close()

    def call(self, method: str, route: str, body: object = None, **query: str | int | bool | None) -> Any:
        """Sends JSON, and returns the reply's JSON. Query parameters that are None are left out."""
        given = {name: value for name, value in query.items() if value is not None}
        content = None if body is None else _encode(body)
        headers = {} if body is None else {"Content-Type": "application/json"}
        request = self._client.build_request(method, route, content=content, headers=headers, params=given)
        return self._repeat(lambda: self._json(self._client.send(request)))

    def upload(self, route: str, source: Path | bytes) -> None:
        def send() -> None:
            if isinstance(source, bytes):
                self._check(self._client.put(route, content=source))
                return
            with source.open("rb") as file:
                self._check(self._client.put(route, content=file))

        self._repeat(send)

    def download(self, route: str, file: IO[bytes]) -> None:
        """Replaces the content of `file` with the reply's, and rewinds it."""

        def receive() -> None:
            file.seek(0)
            file.truncate()
            with self._client.stream("GET", route) as response:
                self._check(response)
                file.writelines(response.iter_bytes())
            file.seek(0)

        self._repeat(receive)

    def _repeat(self, attempt: Callable[[], T]) -> T:
        delay = FIRST_RETRY_DELAY_SECONDS
        give_up_at = None
        while True:
            try:
                return attempt()
            except (httpx.TransportError, ServerError) as error:
                if isinstance(error, ServerError) and error.status not in TEMPORARY_STATUSES:
                    raise
                if give_up_at is None:
                    give_up_at = time.monotonic() + self.retry_seconds
                    log.warning("%s does not answer (%s); trying again", self.server, error)
                stop = getattr(_this_thread, "stop", threading.Event())
                if time.monotonic() >= give_up_at or stop.wait(delay):
                    raise UnreachableError(f"{self.server} does not answer: {error}") from error
            delay = min(2 * delay, MAX_RETRY_DELAY_SECONDS)

    def _check(self, response: httpx.Response) -> None:
        if not response.is_success:
            response.read()
            self._json(response)

    def _json(self, response: httpx.Response) -> Any:
        try:
            reply = response.json()
            if response.is_success:
                return reply
            reason = str(reply["error"])
        except (ValueError, KeyError, TypeError):
            reason = (
                f"{self.server} answers with status {response.status_code}, and not as a muster project does; "
                "give the address that volunteers attach to"
            )
        raise ServerError(reason, response.status_code)


def _encode(body: object) -> bytes:
    def plain(value: Any) -> object:
        # `tolist` turns numpy's numbers, as well as its arrays, into Python's.
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    try:
        return json.dumps(body, default=plain, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"an argument cannot be sent to the project: {error}") from error


def _parse_url(server: str) -> httpx.URL:
    advice = f"{server!r} is not a project's address; write it as in https://fold.example.org/"
    try:
        url = httpx.URL(server)
    except httpx.InvalidURL as error:
        raise InputError(advice) from error
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(advice)
    return url


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
