"""The tests run against real servers. `cargo test --test e2e python::` installs the wheel and starts them.

It gives them the `muster` binary in MUSTER_BINARY, and in MUSTER_SERVER and MUSTER_TOKEN a project that has a volunteer
and the app `sh`, which runs its first argument as a shell script. MUSTER_SPARE_PORT stays free for their own servers.
"""

import json
import os
import socket
import subprocess
import time

import pytest

import muster


class IdleServer:
    """A project with the app `sh` and no volunteer, whose server a test may kill."""

    def __init__(self, folder):
        self.port = int(os.environ["MUSTER_SPARE_PORT"])
        self.url = f"http://127.0.0.1:{self.port}/"
        self.folder = folder
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("MUSTER_")}
        (folder / "sh.sh").write_text("#!/bin/sh\n")
        for line in [f"init . --trusted --url {self.url}", "app add sh", "version add sh sh.sh --wrap"]:
            self.run(*line.split())
        self.run("submitter", "add", "ann")
        self.token = json.loads(self.run("--json", "token", "create", "--submitter", "ann"))["token"]

    def run(self, *arguments):
        command = [os.environ["MUSTER_BINARY"], *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)

    def start(self):
        self.process = subprocess.Popen([os.environ["MUSTER_BINARY"], "serve"], cwd=self.folder, env=self.environment)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.02)
        raise AssertionError("the server exited")

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(tmp_path_factory):
    server = IdleServer(tmp_path_factory.mktemp("project"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def idle(server):
    with muster.connect(server.url, server.token) as project:
        yield project


@pytest.fixture(scope="module")
def lab():
    with muster.connect() as project:
        yield project
