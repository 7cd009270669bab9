"""Tests that need no volunteer."""

from datetime import timedelta
from pathlib import Path

import numpy
import pandas
import pytest

import muster

JOB = {"outputs": ["out"]}


def test_every_combination_is_a_task_and_values_keep_their_types(idle):
    table = pandas.DataFrame({"id": ["12", "1e10"], "x": numpy.array([0.1, 2], "float32")}).set_index("id")
    batch = idle.submit(
        "sh",
        table=table,
        each={"a": [b"1", b"2"], "b": [b"3"]},
        params={"seed": range(1, 3), "fast": [True]},
        args="--x {x} 'two words' {seed}",
        name="trial",
        time_limit=timedelta(hours=1),
        deadline="2d",
        memory=2**30,
        first_task=numpy.int64(1),
        **JOB,
    )
    tasks = list(batch.tasks())
    assert [task.number for task in tasks] == list(range(1, 9))
    assert tasks[0].args == ["--x", "0.1", "two words", "1"]
    assert tasks[0].params.items() >= {"id": "12", "x": 0.1, "seed": 1, "fast": True}.items()
    assert tasks[7].params.items() >= {"id": "1e10", "x": 2.0, "seed": 2}.items()
    assert idle.batch("trial").id == idle.batch(batch.id).id == batch.id
    assert [app.name for app in idle.apps()] == ["sh"]
    assert list(batch.to_pandas()["state"]) == ["unfinished"] * 8


def test_the_odd_values_of_numpy_pandas_and_pathlib_are_understood(idle, tmp_path):
    def submit(**given):
        return idle.submit("sh", args="{a}", outputs=Path("out"), **given)

    def cells(table):
        return next(submit(table=table).tasks()).cells

    missing = {"b": pandas.NA, "c": pandas.NaT, "d": numpy.float32("nan")}
    assert cells([{"a": "nan", **missing}]) == {"a": "nan", "b": "", "c": "", "d": ""}
    assert cells(pandas.Series([1], name="a")) == {"a": "1"}
    twice = pandas.DataFrame({"a": [1], "b": [2]}).set_index("a", drop=False).set_index("b", append=True)
    assert cells(twice) == {"a": "1", "b": "2"}

    latin = tmp_path / "caf\udce9"
    latin.touch()
    batch = submit(table=[{"a": 1, "task": "fold"}], each={"in": [latin]}, stdout=Path("log"))
    batch.set(urgency=numpy.int64(3))
    assert list(batch.to_pandas().reset_index()["task.number"]) == [0]


def test_a_batch_may_be_given_by_its_name_and_outlives_the_connection(idle):
    first = idle.submit("sh", name="first", **JOB)
    assert idle.submit("sh", batch="first", **JOB).id == first.id
    later = idle.submit("sh", after="first", **JOB)
    idle.close()
    assert later.details()["waits_for"] == [first.id]


def test_bad_input_names_its_cause_and_makes_nothing(idle, tmp_path):
    (tmp_path / ".env").write_text("PASSWORD=1")
    for error, message, given in [
        (muster.ServerError, "kelvn", {"params": {"kelvin": [1]}, "args": ["{kelvn}"]}),
        (muster.ServerError, "empty", {"table": [{"a": 1}, {"a": None}], "args": ["{a}"], "inputs": {"in": b"new"}}),
        (muster.InputError, "nearest is `memory`", {"mem": "1G"}),
        (muster.InputError, "`time_limit` is 30", {"time_limit": 30}),
        (muster.InputError, "row 1 of `table`, column 'a' is of type list", {"table": [{"a": 1}, {"a": [1]}]}),
        (muster.InputError, "not a path", {"table": Path("runs.csv")}),
        (muster.InputError, "use `table`", {"params": [{"a": 1}]}),
        (muster.InputError, "of type bytes", {"params": {"a": b"12"}}),
        (muster.InputError, "No closing quotation", {"args": "echo it's"}),
        (muster.InputError, "cannot be sent", {"name": object()}),
        (muster.InputError, "no batch is named 'first'", {"after": "first"}),
        (muster.InputError, "`memory` is only 4 bytes", {"memory": 4}),
        (muster.InputError, "has no rows", {"table": []}),
        (muster.InputError, "has no files", {"each": {"in": tmp_path.glob("*.pdb")}}),
        (muster.InputError, "in row 0 .* 'no.pdb'", {"table": [{"a": "no"}], "inputs": {"in": "{a}.pdb"}}),
        (muster.InputError, "pass bytes", {"inputs": {"in": "some text"}}),
        (muster.InputError, "seems to hold a password", {"inputs": {"in": tmp_path}}),
    ]:
        with pytest.raises(error, match=message):
            idle.submit("sh", **JOB, **given)
    with pytest.raises(muster.ServerError, match="fold") as refused:
        idle.submit("fold")
    assert refused.value.status == 404
    assert idle.batches() == []


def test_a_wrong_address_or_token_is_explained(server):
    with pytest.raises(muster.ServerError, match="token is missing, wrong or revoked"):
        muster.connect(server.url, "wrong")
    with pytest.raises(muster.ServerError, match="address that volunteers attach to"):
        muster.connect(f"{server.url}elsewhere/", server.token)
    with pytest.raises(muster.InputError, match="not a project's address"):
        muster.connect("fold.example.org", server.token)
    server.kill()
    with pytest.raises(muster.UnreachableError):
        muster.connect(server.url, server.token, retry_seconds=0)


def test_waiting_ends_when_the_batch_cannot_go_on(idle):
    parent = idle.submit("sh", tasks=2, **JOB)
    child = idle.submit("sh", each={"in": parent.output("out")}, **JOB)
    with pytest.raises(TimeoutError, match="0 of 2 finished"):
        parent.wait(timeout=0)
    parent.pause()
    with pytest.raises(muster.BatchError, match="paused"):
        parent.wait()
    with pytest.raises(muster.BatchError, match=f"because batch {parent.id} cannot"):
        child.wait()
    parent.resume()
    assert parent.cancel() == 2
    with pytest.raises(muster.BatchError, match=f"batch {parent.id}"):
        list(child.as_completed())


def test_the_progress_bar_counts_finished_tasks(server, capsys):
    with muster.connect(server.url, server.token, progress=True) as project:
        batch = project.submit("sh", tasks=3, **JOB)
        batch.cancel()
        assert len(list(batch.as_completed())) == 3
    assert "3/3" in capsys.readouterr().err
