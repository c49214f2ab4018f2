"""`status`, `cancel` and `redrive` on real Kafka."""

import json
import subprocess

import pytest

from support.fleet import RESULT, Fleet, answers, as_lines, make_jobs, run, wait_for

SHORT, LONG = make_jobs(12, (2,)), [job | {"id": f"long-{job['id']}"} for job in make_jobs(5, (40,))]


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path):
    with Fleet(millrace, tiny_model, kafka, tmp_path) as fleet:
        yield fleet


def report(fleet, *arguments, status=0):
    return json.loads(fleet.run("status", *arguments, "--json", status=status).stdout)


def counts(report):
    return [report[name] for name in ("state", "submitted", "answered", "failed", "cancelled", "pending")]


def test_status_follows_a_batch_through_failures_and_their_redrive(fleet, millrace, tiny_model):
    lines = as_lines(LONG[:2] + SHORT + LONG[2:]) + "broken\n"
    fleet.run("submit", "-", "--batch", "b", "--partitions", "4", stdin=lines)
    waited = report(fleet, "b", "--wait", "--wait-timeout", "1", status=1)
    assert counts(waited) == ["running", 18, 0, 0, 0, 18] and waited["seconds_left"] is None
    assert report(fleet) == {"workers": [], "lag": {fleet.prefix: fleet.lag()}, "partitions": 4}

    cramped = fleet.start("-c", "32", "--instance-id", "cramped", "--metrics-interval", "100")
    first = report(fleet, "b", "--wait", status=3)
    assert counts(first) == ["complete", 18, 12, 6, 0, 0]
    assert (first["prompt_tokens"], first["completion_tokens"]) == (12 * 5, 12 * 2)
    [listed] = wait_for(lambda: [each for each in report(fleet)["workers"] if each["partitions"] == 4])
    assert (listed["worker"], [listed["fingerprint"]]) == ("cramped", list(first["fingerprints"]))
    assert "| cramped |" in fleet.run("status").stdout
    cramped.stop()
    assert report(fleet)["workers"] == []

    assert "sent 6 jobs" in fleet.run("redrive", "b").stderr
    assert counts(report(fleet, "b")) == ["running", 18, 12, 0, 0, 6]
    assert "not yet all that were sent back" in fleet.run("results", "b", status=1).stderr
    fleet.start()
    written = fleet.run("results", "b", "--wait", status=3)
    expected = answers(run(millrace, "batch", "-", "-m", tiny_model, stdin=lines, status=3).stdout)
    assert [(r["id"], r["text"]) for r in answers(written.stdout)] == [(r["id"], r["text"]) for r in expected]
    last = report(fleet, "b", "--wait", status=3)
    assert counts(last) == ["complete", 18, 17, 1, 0, 0] and sorted(last["fingerprints"].values()) == [5, 12]
    assert last["core_hours"] > 0
    shown = fleet.run("status", "b")
    assert "answered     17\n" in shown.stdout and "under 2 fingerprints" in shown.stderr


def test_redrive_keeps_a_jobs_name_key_and_headers_and_leaves_a_cut_letter(fleet):
    fleet.run("submit", "-", "--partitions", "1", stdin=as_lines([{"prompt": "x" * 1_000_000}]))
    unnamed = json.dumps({"prompt": " abc", "max_tokens": 40})
    fleet.send([{"value": unnamed, "headers": {"own": "kept"}}, {"value": unnamed, "key": "k"}])
    cramped = fleet.start("-c", "32")
    fleet.wait_until_done()
    cramped.stop()
    log = fleet.run("redrive", status=3).stderr
    assert "sent 2 jobs" in log and "does not hold the whole job" in log
    fleet.start()
    fleet.wait_until_done()
    results = {
        RESULT.decode(each)["id"]: each for each in fleet.read("results") if RESULT.decode(each)["text"]
    }
    nameless = f"{fleet.topic('jobs')}:0:2"
    assert results.keys() == {"k", nameless}
    assert results["k"].key() == b"k" and dict(results[nameless].headers())["own"] == b"kept"


def test_a_cancelled_batch_is_answered_without_computing_and_its_submit_stops(fleet, millrace):
    endless = as_lines(job | {"max_tokens": 8000} for job in make_jobs(300))
    command = [millrace, "submit", "-", "--batch", "b", "--partitions", "4", *fleet.flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as submit:
        print(endless, file=submit.stdin, flush=True)
        fleet.start("--metrics-interval", "100")
        wait_for(lambda: fleet.partitions("batches") and len(fleet.read("jobs")) == 300)
        wait_for(lambda: any(each["running_jobs"] for each in report(fleet)["workers"]))
        fleet.run("cancel", "b")
        assert "was cancelled" in submit.communicate(as_lines(SHORT))[1] and submit.returncode == 1
    assert counts(report(fleet, "b", "--wait", status=3)) == ["cancelled", 300, 0, 0, 300, 0]
    results = answers(fleet.run("results", "b", status=3).stdout)
    assert [result["error"]["code"] for result in results] == ["cancelled"] * 300
    assert fleet.read("dead-letters") == []
    fleet.run("cancel", "b")
    assert "there is no batch c" in fleet.run("cancel", "c", status=1).stderr
    assert len(answers(fleet.run("batch", "-", stdin=as_lines(SHORT)).stdout)) == len(SHORT)
