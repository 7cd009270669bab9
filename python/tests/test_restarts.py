"""Tests of a server that is killed at the worst moments."""

import signal
import threading
import time

import httpx
import pytest


@pytest.fixture
def on_reply(monkeypatch):
    """Returns a list of functions. Each sees every reply of the real server before the client does."""
    observers = []
    send = httpx.HTTPTransport.handle_request

    def observed(transport, request):
        response = send(transport, request)
        response.read()
        for observe in observers:
            observe(request, response)
        return response

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", observed)
    return observers


def restart_soon(server):
    server.kill()
    restart = threading.Timer(0.3, server.start)
    restart.start()
    return restart


def test_a_submission_whose_reply_is_lost_is_made_once(server, idle, on_reply):
    restarts = []

    def lose_first_reply(request, response):
        if request.method == "POST" and not restarts:
            restarts.append(restart_soon(server))
            raise httpx.ReadError("the connection was reset")

    on_reply.append(lose_first_reply)
    batch = idle.submit("sh", tasks=5, outputs=["out"])
    restarts[0].join()
    assert [(status.id, status.tasks) for status in idle.batches()] == [(batch.id, 5)]

    keyed = [idle.submit("sh", inputs={"in": b"1"}, outputs=["out"], key="round 1").id for _ in range(2)]
    assert keyed == [batch.id + 1] * 2


def test_ctrl_c_ends_an_upload_that_waits_for_the_server(server, idle, on_reply):
    interrupt = threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])

    def kill_before_the_upload(request, _):
        if "upload_bytes" in request.url.params:
            server.kill()
            interrupt.start()

    on_reply.append(kill_before_the_upload)
    # A process that was started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        idle.submit("sh", inputs={"in": b"1"}, outputs=["out"])
    assert time.monotonic() - started < 60


def test_each_finished_task_is_sent_once_although_the_server_restarts(server, idle, on_reply):
    batch = idle.submit("sh", params={"seed": range(3000)}, outputs=["out"])
    batch.cancel()
    sent = []
    on_reply.append(lambda request, reply: sent.extend(reply.json()["tasks"] if "finished" in str(request.url) else []))
    tasks = batch.as_completed()
    seeds = [next(tasks).params["seed"]]
    restart = restart_soon(server)
    seeds.extend(task.params["seed"] for task in tasks)
    restart.join()
    assert sorted(seeds) == list(range(3000))
    assert len(sent) == 3000
