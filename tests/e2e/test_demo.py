"""scripts/demo, as a new user runs it. It builds and runs build/millrace, whatever MILLRACE_BIN says."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# A word that a sensible answer to each example has.
EXPECTED = {
    "capital": "Paris",
    "sentiment": "positive",
    "extract": "Oslo",
    "define": "collection",
    "list": "winter",
    "code": "return",
    "complete": "Wednesday",
    "sampled": "sea",
}


def demo(**variables):
    environment = {**os.environ, "MODEL": "", "BROKERS": "", **variables}
    return subprocess.run(
        [ROOT / "scripts/demo"], env=environment, capture_output=True, text=True, timeout=500
    )


@pytest.mark.parametrize("broker", ["in-process", "real"])
def test_the_demo_shows_a_sensible_answer_to_each_example(broker, smollm, request):
    brokers = request.getfixturevalue("kafka") if broker == "real" else ""
    done = demo(BROKERS=brokers, MILLRACE_BROKERS="a user's own setting")
    assert done.returncode == 0, done.stderr

    results = [json.loads(line) for line in (ROOT / "build/demo-results.jsonl").read_bytes().splitlines()]
    assert [result["id"] for result in results] == list(EXPECTED)
    for result in results:
        assert EXPECTED[result["id"]] in result["text"]
        assert f"\n{result['id']}: {result['text'].strip().splitlines()[0]}" in done.stdout
    assert done.stdout.count("first token") == len(EXPECTED)


def test_the_demo_does_not_wait_for_a_worker_that_could_not_start(kafka, tmp_path):
    (tmp_path / "empty.gguf").touch()
    done = demo(BROKERS=kafka, MODEL=str(tmp_path / "empty.gguf"))
    assert done.returncode == 1
    assert "empty.gguf" in done.stderr
    assert "the worker stopped before the batch was done" in done.stderr
