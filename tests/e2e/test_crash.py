"""Jobs that crash a worker, on real Kafka. tests/sim/crashing.c makes the build that they crash."""

import json
import signal
from pathlib import Path

import pytest

from support.fleet import LETTER, RESULT, Fleet, make_jobs, wait_for
from support.watching import Ports

JOBS = make_jobs(24, (1, 4, 20))
SHORT_SESSION = ["-X", "session.timeout.ms=1000", "-X", "heartbeat.interval.ms=100"]
TRIAL_TOKENS = 2  # at most, of the job that a worker gives itself after a crash


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path):
    crashing = millrace.parent / "tests/millrace-crashing"
    if not crashing.is_file():
        pytest.skip(f"there is no {crashing}: build the tests too")
    with Fleet(crashing, tiny_model, kafka, tmp_path) as fleet:
        yield fleet


def send(fleet, jobs):
    fleet.create("jobs", 2)
    fleet.send({"value": json.dumps(job), "partition": i % 2} for i, job in enumerate(jobs))


def outcomes(fleet):
    results = list(map(RESULT.decode, fleet.read("results")))
    return sorted((result["id"], result["error"] and result["error"]["code"]) for result in results)


def test_a_job_that_crashes_workers_goes_to_the_dead_letters_and_its_batch_mates_do_not(fleet):
    poison = {"id": "poison", "prompt": "overflow the stack", "metadata": {"row": "7"}}
    send(fleet, [*JOBS[:7], poison, *JOBS[7:]])
    workers = [fleet.start(*SHORT_SESSION) for _ in range(2)]
    fleet.wait_until_done()

    assert outcomes(fleet) == sorted([("poison", "crashed_worker"), *((job["id"], None) for job in JOBS)])
    [letter] = map(LETTER.decode, fleet.read("dead-letters"))
    assert (letter["id"], json.loads(letter["value"])) == ("poison", poison)
    assert "crashed (Segmentation fault)" in "".join(worker.log() for worker in workers)
    suspects = {key: value for key, value in fleet.latest("batches").items() if key.startswith("suspect/")}
    assert suspects and not any(suspects.values())
    for worker in workers:  # each is still the process that was started
        assert Path(f"/proc/{worker.process.pid}/comm").read_text().startswith("millrace")
        worker.stop()


def test_a_job_that_crashes_whatever_reads_it_is_answered_unread(fleet):
    send(fleet, [{"id": "poison", "prompt": "abort while decoding"}])
    worker = fleet.start(*SHORT_SESSION)
    fleet.wait_until_done()
    assert outcomes(fleet) == [(f"{fleet.topic('jobs')}:0:0", "crashed_worker")]
    assert worker.log().count("crashed (Aborted)") == 3


def test_a_machine_that_crashes_on_any_job_condemns_none(fleet, monkeypatch):
    send(fleet, JOBS[:1])
    monkeypatch.setenv("CRASH_ON_ANY_JOB", "1")
    assert fleet.start(*SHORT_SESSION).process.wait(60) == -signal.SIGSEGV
    monkeypatch.delenv("CRASH_ON_ANY_JOB")
    fleet.start()
    fleet.wait_until_done()
    assert outcomes(fleet) == [(JOBS[0]["id"], None)]


def test_a_request_that_crashes_a_worker_condemns_no_job_and_the_ports_come_back(fleet):
    ports = Ports()
    send(fleet, make_jobs(1, (1200,)))
    worker = fleet.start(*SHORT_SESSION, *ports.flags)
    for crashes in (1, 2):  # the second request waits for the suspect, which runs alone
        wait_for(lambda: ports.metrics().get("generated_tokens_total", 0) > TRIAL_TOKENS)
        assert ports.complete("overflow the stack")[0] is None
        wait_for(lambda crashes=crashes: ports.metrics().get("crashes_total") == crashes)
    wait_for(ports.is_ready)
    assert ports.complete(" abc")[0] == 200
    fleet.wait_until_done()
    assert outcomes(fleet) == [("job-0", None)]
    assert "with 1 jobs and HTTP requests in hand" in worker.log()
    records = [each.value() for each in fleet.read("batches") if each.key().startswith(b"suspect/")]
    assert {json.loads(record)["crashes_alone"] for record in records if record} == {0}
    worker.stop()
