"""`submit`, `results` and `batch --brokers` on real Kafka."""

import collections
import json
import socket
import subprocess

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from support.fleet import JOB, Fleet, answers, as_lines, make_jobs, run, wait_for

# Sampled jobs without an id, whose seed must not depend on how they travel; and two that fail.
UNNAMED = [{key: value for key, value in job.items() if key != "id"} for job in make_jobs(38, (1, 9))]
FILE = as_lines(UNNAMED) + '{"prompt": \n' + as_lines([{"prompt": "x" * 2_000_000}])


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path):
    with Fleet(millrace, tiny_model, kafka, tmp_path) as fleet:
        yield fleet


def test_a_file_gives_the_same_results_every_way(fleet, millrace, tiny_model, tmp_path):
    expected = answers(run(millrace, "batch", "-", "-m", tiny_model, stdin=FILE, status=3).stdout)
    assert [result["id"] for result in expected] == [str(line) for line in range(1, 41)]

    name = fleet.run("submit", "-", "--partitions", "4", stdin=FILE).stdout.strip()
    fleet.wait_for_markers("jobs")
    jobs = fleet.read("jobs")
    assert collections.Counter(job.partition() for job in jobs) == dict.fromkeys(range(4), 10)
    [first] = [job for job in jobs if dict(job.headers())["millrace.row"] == b"0"]
    assert dict(first.headers())["millrace.batch"] == name.encode()
    assert JOB.decode(first)["prompt"] == UNNAMED[0]["prompt"]
    assert "not complete: 0 of 40" in fleet.run("results", name, status=1).stderr

    fleet.start()
    assert answers(fleet.run("results", name, "--wait", status=3).stdout) == expected
    assert answers(fleet.run("batch", "-", "--format", "json", stdin=FILE, status=3).stdout) == expected
    fleet.run("results", name, "--unordered", "-o", tmp_path / "out", status=3)
    assert sorted(answers((tmp_path / "out").read_text()), key=lambda result: int(result["id"])) == expected


def test_a_table_and_openai_lines_get_the_same_answers_from_workers(fleet, millrace, tiny_model, tmp_path):
    table, out = tmp_path / "in.csv", tmp_path / "out.csv"
    table.write_text('review,n\n\n"a\nb",007\ntoo,many,cells\nc,=1\n')
    ask = [table, "--prompt-template", "{{ review }}", "--choices", "yes,no"]
    run(millrace, "batch", *ask, "-m", tiny_model, "-o", tmp_path / "here.csv", status=3)

    # Killed once its jobs are in Kafka, it finds them again.
    command = [millrace, "batch", *ask, "-o", out, "--partitions", "2", *fleet.flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        name = next(line for line in first.stderr if "submitted 3 jobs" in line).split()[-1]
        first.kill()
    assert "cannot resume" in fleet.run("batch", *ask, "--truncate", "-o", out, status=1).stderr
    fleet.start()
    assert "already has all 3 jobs" in fleet.run("batch", *ask, "-o", out, status=3).stderr
    fleet.run("results", name, "-o", tmp_path / "again.csv", status=3)
    assert out.read_text() == (tmp_path / "again.csv").read_text() == (tmp_path / "here.csv").read_text()

    line = {"custom_id": "c", "url": "/v1/completions", "body": {"model": "other", "prompt": [" a", " b"]}}
    here = run(millrace, "batch", "-", "-m", tiny_model, stdin=as_lines([line]))
    there = fleet.run("batch", "-", stdin=as_lines([line]))
    bodies = [json.loads(done.stdout)["response"]["body"] for done in (here, there)]
    assert bodies[0]["choices"] == bodies[1]["choices"] and len(bodies[0]["choices"]) == 2


def test_a_second_submit_adds_nothing_and_refuses_another_input(fleet):
    assert "does not exist" in fleet.run("results", "once", status=1).stderr
    arguments = ["submit", "-", "--batch", "once", "--partitions", "2"]
    assert fleet.run(*arguments, stdin=as_lines(UNNAMED)).stdout == "once\n"
    assert fleet.run(*arguments, stdin="\ufeff" + as_lines(UNNAMED).replace("\n", "\r\n")).stdout == "once\n"
    for other in (UNNAMED[:-1], UNNAMED + UNNAMED[:1], UNNAMED[::-1]):
        assert "38 jobs from another input" in fleet.run(*arguments, stdin=as_lines(other), status=1).stderr
    fleet.wait_for_markers("jobs", "batches")
    assert len(fleet.read("jobs")) == 38
    [record] = fleet.read("batches")
    assert record.key() == b"batch/once"
    assert json.loads(record.value()).items() >= {"version": 1, "jobs": 38, "sealed": True}.items()
    assert "there is no batch twice" in fleet.run("results", "twice", status=1).stderr


def test_a_submit_in_progress_is_not_complete_and_outlasts_one_of_another_input(fleet, millrace):
    command = [millrace, "submit", "-", "--batch", "slow", "--partitions", "2", *fleet.flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as submit:
        print(as_lines(UNNAMED[:5]), end="", file=submit.stdin, flush=True)
        wait_for(lambda: fleet.partitions("batches") and fleet.read("batches"))
        fleet.start()
        fleet.wait_until_done()
        partial = fleet.run("results", "slow", status=1)
        assert len(answers(partial.stdout)) == 5
        assert "its submit has not finished" in partial.stderr

        second = fleet.run("submit", "-", "--batch", "slow", stdin=as_lines(UNNAMED[1:]), status=1)
        assert "the input that began it" in second.stderr
        submit.communicate(as_lines(UNNAMED[5:]))
    assert submit.returncode == 0
    assert len(answers(fleet.run("results", "slow", "--wait").stdout)) == len(fleet.read("jobs")) == 38


def test_of_two_submits_of_one_input_only_one_goes_on(fleet, millrace):
    arguments = ["submit", "-", "--batch", "twin", "--partitions", "2"]
    command = [millrace, *arguments, *fleet.flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as first:
        print(as_lines(UNNAMED[:5]), end="", file=first.stdin, flush=True)
        wait_for(lambda: fleet.partitions("batches") and fleet.read("batches"))
        assert "the first 5 jobs" in fleet.run(*arguments, stdin=as_lines(UNNAMED)).stderr
        assert "taken over" in first.communicate(as_lines(UNNAMED[5:]))[1]
    fleet.wait_for_markers("jobs")
    assert sorted(int(dict(job.headers())["millrace.row"]) for job in fleet.read("jobs")) == list(range(38))


def test_new_topics_keep_a_backlog_and_others_get_a_warning(fleet):
    fleet.create("results", 1, {"retention.ms": "3600000", "retention.bytes": "5000000"})
    fleet.create("batches", 1)
    log = fleet.run("submit", "-", stdin=as_lines(UNNAMED[:1])).stderr
    assert "results keeps records for only 1 hours" in log and "results keeps only 5000000 bytes" in log
    assert "batches deletes old records" in log and "jobs keeps" not in log
    assert len(fleet.partitions("jobs")) == 64


def test_a_job_that_its_topic_refuses_gets_an_error_result(fleet):
    fleet.create("jobs", 1, {"max.message.bytes": "50000"})
    fleet.start()
    lines = as_lines([UNNAMED[0], {"prompt": "x" * 100_000}, UNNAMED[1]])
    results = answers(fleet.run("batch", "-", "-X", "compression.type=none", stdin=lines, status=3).stdout)
    assert [bool(result["error"]) for result in results] == [False, True, False]
    assert (
        "line 2" in results[1]["error"]["message"] and "max.message.bytes" in results[1]["error"]["message"]
    )


@pytest.mark.parametrize(
    "command", [["submit", "-"], ["results", "b"], ["batch", "-"], ["work", "-m", "x.gguf"]]
)
def test_unreachable_brokers_are_named_and_the_password_is_not(millrace, command):
    settings = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", "sasl.username=me"]
    settings += ["sasl.password=hunter2", "debug=all"]
    flags = [flag for setting in settings for flag in ("-X", setting)] + ["--log-level", "debug"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = run(millrace, *command, "--brokers", address, "--connect-timeout", "1", *flags, status=1)
    assert f"no Kafka broker answered at {address}" in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "-"], "give --brokers"),
        (["batch", "-"], "give -m MODEL"),
        (["status", "--wait", "--brokers", "127.0.0.1:1"], "needs a batch"),
        (["cancel", "a/b", "--brokers", "127.0.0.1:1"], "cannot be a batch's name"),
        (["submit", "-", "--brokers", "127.0.0.1:1", "--batch", "a b"], "cannot be a batch's name"),
        (["results", "b", "--brokers", "127.0.0.1:1", "--results-topic", "millrace.jobs"], "for both"),
    ],
)
def test_wrong_usage_is_refused_before_connecting(millrace, arguments, message):
    assert message in run(millrace, *arguments, status=2).stderr


def test_waiting_for_results_follows_a_topic_that_gains_partitions(fleet, millrace):
    name = fleet.run("submit", "-", "--partitions", "1", stdin=as_lines(UNNAMED)).stdout.strip()
    command = [millrace, "results", name, "--wait", *fleet.flags, "-X", "debug=fetch", "--log-level", "debug"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as waiter:
        try:
            assert any(fleet.topic("results") in line for line in waiter.stderr)
            [grown] = fleet.admin.create_partitions([NewPartitions(fleet.topic("results"), 8)]).values()
            grown.result()
            fleet.start("-X", "sticky.partitioning.linger.ms=0")
            assert len(answers(waiter.communicate(timeout=60)[0])) == len(UNNAMED)
        finally:
            waiter.kill()


def test_results_for_rows_that_a_batch_lacks_do_not_complete_it(fleet):
    name = fleet.run("submit", "-", "--partitions", "1", stdin=as_lines(UNNAMED[:1])).stdout.strip()
    producer, headers = Producer(fleet.settings), {"millrace.batch": name, "millrace.row": "7"}
    producer.produce(fleet.topic("results"), b'{"id": "stray", "finish_reason": "stop"}', headers=headers)
    producer.flush()
    done = fleet.run("results", name, status=1)
    assert done.stdout == "" and "row 7" in done.stderr and "0 of 1" in done.stderr


def test_results_that_retention_deleted_are_not_waited_for(fleet):
    fleet.create("results", 1)
    fleet.start()
    fleet.run("batch", "-", "--batch", "old", "--partitions", "4", stdin=as_lines(UNNAMED[:3]))
    fleet.wait_for_markers("results", "batches")
    kept = TopicPartition(fleet.topic("results"), 0, fleet.read("results")[1].offset())
    [deleted] = fleet.admin.delete_records([kept]).values()
    deleted.result()
    done = fleet.run("results", "old", "--wait", status=1)
    assert len(answers(done.stdout)) == 2
    assert "has deleted some of its results, and holds 2 of 3" in done.stderr
