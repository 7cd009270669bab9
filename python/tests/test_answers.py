"""Tests with a volunteer. The batches are submitted together, because the client is slow to start each task."""

import json
import os
import subprocess
from types import SimpleNamespace

import pandas
import pytest

import muster

ROWS = pandas.DataFrame({"name": ["007", "a b"], "kelvin": [280, 300], "step": [0.1, 1e-07]})


@pytest.fixture(scope="module")
def batches(lab, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    for name in ["007.pdb", "a b.pdb", "set/kept", "set/.git/config", "set/sub/big.log", "set/sub/kept"]:
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text(name)
    (data / "set/.musterignore").write_text("*.log\n")
    script = (
        "echo $(($1 + 1)) > number; mkdir -p out/deep; cat own shared > out/deep/both; find set -type f | sort > a.dat;"
        "head -c 300000 /dev/zero > large; echo noted >&2; echo 2_1 > label; echo 12e3456 > hash"
    )
    return SimpleNamespace(
        table=lab.submit(
            "sh",
            table=ROWS,
            args=[script, "{kelvin}"],
            inputs={"own": data / "{name}.pdb", "shared": b"+", "set": data / "set"},
            outputs=["number", "out/", "*.dat", "large", "label", "hash"],
        ),
        failing=lab.submit("sh", args=["echo no such atom >&2; exit 3"], outputs=["out"]),
        too_large=lab.submit("sh", args=["head -c 3000 /dev/zero > out"], outputs=["out"], max_output="1K"),
    )


def test_answers_come_with_their_parameters_and_what_ran(batches):
    tasks = sorted(batches.table.as_completed(), key=lambda task: task.number)
    assert [task.params for task in tasks] == ROWS.to_dict("records")
    assert [task.outputs["number"].read_text() for task in tasks] == ["281\n", "301\n"]
    task = tasks[1]
    assert task.outputs["out"].read_files() == {"out/deep/both": b"a b.pdb+"}
    assert task.outputs["*.dat"].read_files() == {"a.dat": b"set/kept\nset/sub/kept\n"}
    assert task.outputs["large"].read_bytes() == bytes(300_000)
    assert (task.version, task.host) == ("1.00", 1)
    assert task.run_seconds > 0
    assert task.peak_memory > 100_000
    assert "noted" in task.stderr
    with pytest.raises(KeyError, match="it has"):
        task.outputs["other"]

    frame = batches.table.to_pandas()
    assert list(frame.columns[:3]) == list(ROWS.columns)
    assert list(frame["name"]) == ["007", "a b"]
    assert list(frame["number"] - frame["kelvin"]) == [1, 1]
    assert (frame["label"][0], frame["hash"][0]) == ("2_1", "12e3456")
    assert list(frame["state"]) == ["validated"] * 2
    assert frame["large"][0].size == 300_000


def test_fetch_writes_what_the_command_does_and_keeps_an_edit(batches, tmp_path):
    def files(folder):
        found = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return {name: json.loads(data) if ".muster-unpacked" in name else data for name, data in found.items()}

    ours = batches.table.wait().fetch(tmp_path / "ours")
    theirs = tmp_path / "theirs"
    subprocess.run([os.environ["MUSTER_BINARY"], "batch", "fetch", str(batches.table.id), "--to", theirs], check=True)
    assert files(ours)["1/out/deep/both"] == b"a b.pdb+"
    assert files(ours) == {name: data for name, data in files(theirs).items() if not name.endswith("index.jsonl")}

    (ours / "0/number").write_text("edited")
    with pytest.warns(UserWarning, match="is kept as"):
        batches.table.fetch(ours)
    assert (files(ours)["0/number"], files(ours)["0/number.~1~"]) == (b"281\n", b"edited")
    with pytest.raises(muster.InputError, match="another batch"):
        batches.failing.fetch(ours)


def test_a_failure_carries_its_cause(batches, tmp_path):
    # The only volunteer has failed, so the task would wait for ever.
    with pytest.raises(muster.BatchError, match=r"(?s)cannot go on.*no such atom") as stuck:
        list(batches.failing.as_completed())
    assert "CDATA" not in str(stuck.value)
    batches.failing.cancel()
    [task] = batches.failing.as_completed()
    assert (task.ok, task.state) == (False, "cancelled")
    with pytest.raises(muster.TaskError, match="no answer"):
        task.outputs["out"]
    with pytest.raises(muster.BatchError, match=r"(?s)1 cancelled of 1.*no such atom"):
        batches.failing.wait()
    with pytest.raises(muster.BatchError, match="only 0 of the 1 tasks"):
        batches.failing.fetch(tmp_path)
    assert (batches.failing.fetch(tmp_path, partial=True) / "index.csv").exists()


def test_a_retry_takes_a_higher_limit(batches):
    with pytest.raises(muster.BatchError, match=r"retry\(max_output=\d+\)"):
        batches.too_large.wait()
    assert batches.too_large.retry(batches.too_large.tasks(), max_output="1M") == 1
    assert [task.outputs["out"].size for task in batches.too_large.as_completed()] == [3000]
