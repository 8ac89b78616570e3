"""scripts/record, over the reference."""

import gzip
import json
import sys

import pytest
from processes import ROOT, run
from reference import launcher


def record(*arguments, status=0):
    command = [sys.executable, "-m", "recording", *arguments]
    return run(command, status, PYTHONPATH=ROOT / "tests")


@pytest.mark.skipif(not launcher.AVAILABLE, reason="needs a CUDA build of PyTorch")
def test_a_recording_is_compared_and_a_difference_is_listed(tmp_path):
    path, some = tmp_path / "a.json.gz", ["--only=hidden waits", "--only=times"]
    record("--reference", *some, path)
    assert "exists" in record("--reference", path, status=1).stderr
    document = json.loads(gzip.decompress(path.read_bytes()))
    assert (document["version"], document["machine"]["computes"]) == (1, False)
    lines = document["programs"]["hidden waits"]["lines"]
    lines[0]["waits"] = not lines[0]["waits"]
    path.write_bytes(gzip.compress(json.dumps(document).encode()))
    output = record("--compare", path, status=1).stdout
    assert f"hidden waits: {len(lines) - 1} of {len(lines)} agree\n  {lines[0]['name']}:" in output
    assert "times: not compared" in output and "draws: not compared" in output


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"text", "not a recording"), (gzip.compress(b'{"version": 2}'), "version 2")],
    ids=["other", "later"],
)
def test_other_files_are_refused(tmp_path, contents, message):
    (tmp_path / "file").write_bytes(contents)
    assert message in record("--compare", tmp_path / "file", status=1).stderr
