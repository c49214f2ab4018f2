"""`millrace work` on real Kafka."""

import base64
import ctypes
import json
import re
import signal
import time

import pytest
from confluent_kafka import ConsumerGroupState, Producer
from confluent_kafka.admin import ConfigResource

from support import broker
from support.fleet import (
    JOB,
    LETTER,
    LONG_SESSION,
    METRIC,
    RESULT,
    TRANSACTION_SECONDS,
    Fleet,
    answers,
    as_lines,
    make_jobs,
    run,
    wait_for,
)
from support.watching import Ports

JOBS = make_jobs(500, (1, 4, 40))
SLOWLY = ["--parallel", "4", "--kernels", "scalar"]  # so that a test can act in mid-batch on any machine


ENDLESS = {"prompt": " abc", "max_tokens": 30000, "ignore_eos": True}  # hours, with the flags below
ENDLESSLY = ["--ctx-size", "32768", *SLOWLY]


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path):
    with Fleet(millrace, tiny_model, kafka, tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def undisturbed(millrace, tiny_model):
    done = run(millrace, "batch", "-", "-m", tiny_model, "-t", "1", stdin=as_lines(JOBS))
    return sorted((result["id"], result["text"]) for result in answers(done.stdout))


def send_jobs(fleet):
    fleet.create("jobs", 4)
    fleet.send({"value": JOB.encode(job), "partition": i % 4} for i, job in enumerate(JOBS))


def wait_for_progress(fleet):
    before = fleet.lag()
    wait_for(lambda: fleet.lag() < before)


def has_open_jobs(fleet):
    """By the commits' copies: Python's client reads past the end of a commit's own metadata."""
    copies = {m.key(): m.value() for m in fleet.read("batches") if m.key().startswith(b"position/")}
    return any("," in json.loads(copy)["metadata"] for copy in copies.values())


def announced_partitions(fleet):
    records = fleet.latest("batches")
    return [json.loads(records[key])["partitions"] for key in records if key.startswith("worker/")]


def check_exactly_once(fleet, undisturbed):
    fleet.wait_until_done()
    results = map(RESULT.decode, fleet.read("results"))
    assert sorted((result["id"], result["text"]) for result in results) == undisturbed
    metrics = [metric for metric in map(METRIC.decode, fleet.read("metrics")) if metric["kind"] == "job"]
    assert len(metrics) == len(JOBS)
    assert fleet.read("dead-letters") == []
    return {metric["worker"] for metric in metrics}


def errors_by_id(fleet):
    results = list(map(RESULT.decode, fleet.read("results")))
    codes = {result["id"]: result["error"] and result["error"]["code"] for result in results}
    assert len(codes) == len(results)
    return codes


def test_another_clients_jobs_get_results_dead_letters_and_metrics(fleet):
    worker = fleet.start()
    worker.wait_to_log("was given 4 partitions")
    job = {"prompt": " abc def", "max_tokens": 5, "ignore_eos": True}
    headers = [("trace", b"\x00\xff"), ("trace", b"again"), ("empty", None)]
    fleet.send([{"value": json.dumps(job | {"id": "aborted"})}], commit=False)
    fleet.send(
        [
            {
                "value": JOB.encode(job | {"id": "avro", "metadata": {"a": "b"}}),
                "key": b"\xff",
                "headers": headers,
            },
            {"value": json.dumps(job), "key": b"named-by-key"},
            {"value": None, "key": b"tombstone"},
            {"value": JOB.header + b"\x02\x01", "key": b"corrupt", "headers": headers},
            {"value": json.dumps(job | {"id": "long", "max_tokens": 10**6})},
        ]
    )
    fleet.wait_until_done()
    worker.stop()
    fleet.wait_for_markers("metrics")

    messages = {RESULT.decode(message)["id"]: message for message in fleet.read("results")}
    results = {name: RESULT.decode(message) for name, message in messages.items()}
    codes = {name: result["error"] and result["error"]["code"] for name, result in results.items()}
    assert codes == {"avro": None, "named-by-key": None, "corrupt": "invalid_job", "long": "too_long"}
    assert results["avro"]["text"] == results["named-by-key"]["text"]
    assert (results["avro"]["completion_tokens"], results["avro"]["metadata"]) == (5, {"a": "b"})
    assert (messages["avro"].key(), messages["avro"].headers()) == (b"\xff", headers)

    letters = {letter["id"]: letter for letter in map(LETTER.decode, fleet.read("dead-letters"))}
    assert letters.keys() == {"corrupt", "long"}
    assert letters["corrupt"]["value"] == JOB.header + b"\x02\x01"
    assert letters["corrupt"]["source"]["topic"] == fleet.topic("jobs")

    metrics = list(map(METRIC.decode, fleet.read("metrics")))
    jobs = {metric["id"]: metric for metric in metrics if metric["kind"] == "job"}
    assert jobs.keys() == results.keys()
    assert jobs["avro"]["prompt_ms"] > 0 and jobs["avro"]["generation_ms"] > 0
    workers = [metric for metric in metrics if metric["kind"] == "worker"]
    assert sum(metric["jobs"] for metric in workers) == 4
    assert any(metric["generated_tokens_per_second"] > 0 for metric in workers)

    resource = ConfigResource("topic", fleet.topic("jobs"))
    assert fleet.admin.describe_configs([resource])[resource].result()["retention.ms"].value == "-1"


def test_json_is_written_when_asked_for_and_a_job_without_a_name_gets_its_place(fleet):
    fleet.create("jobs", 1)
    fleet.send([{"value": b"\xff not a job"}])
    fleet.start("--format", "json")
    fleet.wait_until_done()
    [result], [letter] = (
        [json.loads(m.value()) for m in fleet.read(kind)] for kind in ("results", "dead-letters")
    )
    assert result["id"] == letter["id"] == f"{fleet.topic('jobs')}:0:0"
    assert base64.b64decode(letter["value"]) == b"\xff not a job"


def test_sigkill_in_mid_batch_leaves_one_result_a_job(fleet, undisturbed):
    send_jobs(fleet)
    for flags in [[], ["--instance-id", "stable"]]:
        worker = fleet.start(*SLOWLY, *flags)
        wait_for_progress(fleet)
        # A commit that names open jobs is one that the next owner must read.
        wait_for(lambda: has_open_jobs(fleet))
        worker.kill()
        assert fleet.lag() > 0
    fleet.start("--instance-id", "stable")
    assert len(check_exactly_once(fleet, undisturbed)) == 2


def test_sigterm_finishes_the_running_jobs_and_leaves_the_group(fleet, undisturbed):
    send_jobs(fleet)
    hold_results = ["--commit-interval", "3600000", "--metrics-interval", "200"]
    worker = fleet.start(*SLOWLY, *hold_results, *LONG_SESSION)
    wait_for(lambda: re.search(r": [1-9]\d* jobs in", worker.log()))
    assert fleet.read("results") == []
    worker.stop()
    fleet.wait_for_markers("results")
    assert 0 < len(fleet.read("results")) < len(JOBS)
    assert any(key.startswith("position/") for key in fleet.latest("batches")) and not has_open_jobs(fleet)
    assert fleet.group().members == []
    fleet.start()
    check_exactly_once(fleet, undisturbed)


def test_a_worker_with_no_partition_leaves_the_group_too(fleet):
    fleet.create("jobs", 1)
    fleet.start(*LONG_SESSION).wait_to_log("was given")
    spare = fleet.start(*LONG_SESSION)
    wait_for(lambda: (group := fleet.group()).state == ConsumerGroupState.STABLE and len(group.members) == 2)
    spare.stop()
    assert len(fleet.group().members) == 1 and "could not leave" not in spare.log()


def test_a_second_worker_takes_half_and_a_frozen_one_repeats_nothing(fleet, undisturbed):
    send_jobs(fleet)
    first = fleet.start(*SLOWLY)
    wait_for_progress(fleet)
    second = fleet.start(*SLOWLY)
    second.wait_to_log("was given 2 partitions")
    assert "handed over 2 partitions" in first.log()

    first.process.send_signal(signal.SIGSTOP)
    second.wait_to_log("and now has 4")
    wait_for_progress(fleet)
    first.process.send_signal(signal.SIGCONT)
    first.wait_to_log("lost 2 partitions")
    second.stop()
    wait_for(lambda: first.log().count("and now has 4") >= 2)
    before = fleet.commits()  # every partition was backed up when it lost them, and none may stay paused
    wait_for(lambda: all(now.offset > then.offset for now, then in zip(fleet.commits(), before, strict=True)))
    first.stop()
    fleet.start()
    assert len(check_exactly_once(fleet, undisturbed)) >= 2


def test_an_endless_job_stalls_nothing_and_runs_on_while_workers_join(fleet):
    fleet.create("jobs", 2)
    impatient = [*ENDLESSLY, "-X", "max.poll.interval.ms=3000", "--drain-timeout", "2"]
    first = fleet.start(*impatient)
    first.wait_to_log("was given 2 partitions")
    jobs = [ENDLESS | {"id": "endless-0"}, ENDLESS | {"id": "endless-1"}, *JOBS[:10]]
    fleet.send(
        {"value": json.dumps(job), "partition": i % 2, "headers": {"millrace.batch": "long"}}
        for i, job in enumerate(jobs)
    )
    wait_for(lambda: len(fleet.read("results")) == 10)
    joined_ms = time.time() * 1000
    others = [fleet.start(*impatient) for _ in range(2)]
    wait_for(lambda: any("idle: other workers hold all 2 partitions" in other.log() for other in others))
    assert first.log().count("partitions of") == 2 and "handed over 1 partitions" in first.log()

    fleet.send([{"key": "cancel/long", "value": "{}", "partition": 0}], kind="batches")
    fleet.wait_until_done()
    assert errors_by_id(fleet) == {job["id"]: "cancelled" if i < 2 else None for i, job in enumerate(jobs)}
    assert fleet.read("dead-letters") == []
    metrics = [m for m in map(METRIC.decode, fleet.read("metrics")) if "endless" in (m["id"] or "")]
    starts = sorted(m["timestamp_ms"] - m["prompt_ms"] - m["generation_ms"] for m in metrics)
    assert starts[0] < joined_ms < starts[1]


def test_a_rebalance_that_waits_for_a_vanished_worker_holds_up_no_commit(fleet):
    def group():
        described = fleet.group()
        return described.state, len(described.members)

    fleet.create("jobs", 1)
    patient = ["-X", "session.timeout.ms=60000"]
    fleet.start(*patient).wait_to_log("was given")
    vanishing = fleet.start(*patient)
    wait_for(lambda: group() == (ConsumerGroupState.STABLE, 2))
    vanishing.kill()
    fleet.start(*patient)
    waiting = (ConsumerGroupState.PREPARING_REBALANCING, 3)
    wait_for(lambda: group() == waiting)
    time.sleep(1)  # in which the first worker hears of it, and asks to join again
    fleet.send({"value": json.dumps(job)} for job in JOBS[:5])
    fleet.wait_until_done()
    assert group() == waiting
    assert errors_by_id(fleet) == {job["id"]: None for job in JOBS[:5]}


def test_a_drain_gives_up_a_job_that_outlasts_it(fleet):
    fleet.create("jobs", 1)
    fleet.send({"value": json.dumps(job)} for job in [ENDLESS, JOBS[0]])
    worker = fleet.start(*ENDLESSLY, "--drain-timeout", "4")
    wait_for(lambda: fleet.read("results"))
    worker.stop()
    assert [commit.offset for commit in fleet.commits()] == [0]


def test_a_deadline_and_a_model_are_held_to(fleet):
    fleet.create("jobs", 1)
    worker = fleet.start(*ENDLESSLY, "--alias", "gpt-4o-mini")
    worker.wait_to_log("was given")
    job, now_ms = {"prompt": " abc", "max_tokens": 1}, int(time.time() * 1000)
    jobs = {
        "late": job | {"deadline": "2020-01-01T00:00:00Z"},
        "slow": ENDLESS | {"deadline": now_ms + 1500},
        "in-time": job | {"deadline": now_ms + 3_600_000},
        "by-file": job | {"model": "Tiny-Q4_0"},
        "by-alias": job | {"model": "gpt-4o-mini"},
        "other": job | {"model": "gpt-4o"},
    }
    fleet.send({"key": name, "value": json.dumps(job)} for name, job in jobs.items())
    fleet.wait_until_done()
    failed = {"late": "deadline_passed", "slow": "deadline_passed", "other": "wrong_model"}
    assert errors_by_id(fleet) == dict.fromkeys(jobs) | failed
    assert {LETTER.decode(message)["id"] for message in fleet.read("dead-letters")} == failed.keys()


def test_a_run_that_goes_wrong_is_stopped_and_can_go_on_once_mended(fleet):
    fleet.create("jobs", 1)
    fleet.send(
        {"value": json.dumps({"prompt": " abc", "max_tokens": 1, "model": "other"})} for _ in range(50)
    )
    worker = fleet.start("--max-error-rate", "0.1")
    assert worker.process.wait(60) == 1
    assert "11 of the last 11 jobs failed" in worker.log() and "wrong_model" in worker.log()
    fleet.start("--max-error-rate", "0", "--ignore-model")
    fleet.wait_until_done()
    assert sorted(map(str, errors_by_id(fleet).values())) == ["None"] * 39 + ["wrong_model"] * 11


def test_a_broker_that_crashes_or_forgets_an_idle_worker_fails_no_job(
    millrace, tiny_model, tmp_path, undisturbed
):
    if not broker.is_available():
        pytest.skip("real Kafka needs Java and Maven")
    forgetful = {
        "transactional.id.expiration.ms": "1500",
        "transaction.remove.expired.transaction.cleanup.interval.ms": "200",
    }
    with (
        broker.running(settings=forgetful) as own,
        Fleet(millrace, tiny_model, own.address, tmp_path) as fleet,
    ):
        fleet.create("other", 100)  # so that, once back, it listens for a while before it leads
        fleet.create("jobs", 4)
        workers = [fleet.start(*SLOWLY, "--drain-timeout", "1")]
        workers[0].wait_to_log("was given")
        fleet.wait_until_done()
        wait_for(lambda: announced_partitions(fleet) == [4])  # its last transaction before it idles
        time.sleep(2.5)
        fleet.send({"value": JOB.encode(job), "partition": i % 4} for i, job in enumerate(JOBS))
        workers[0].wait_to_log("commits are going through again")
        assert "no job is lost, and the worker will try again" in workers[0].log()

        ports = Ports()
        workers.append(fleet.start(*SLOWLY, *ports.flags, "-X", "reconnect.backoff.max.ms=500"))
        workers[1].wait_to_log("was given")
        wait_for_progress(fleet)
        own.stop()
        workers[0].process.terminate()
        assert workers[0].process.wait(10) == 1
        assert "stopped without its last commit" in workers[0].log()
        wait_for(lambda: ports.metrics()["commit_pending_seconds"] > TRANSACTION_SECONDS + 1)
        own.launch()
        try:
            wait_for_progress(fleet)
        finally:
            own.wait()  # which shows its log, if it did not start
        workers[1].stop()
        fleet.start()
        check_exactly_once(fleet, undisturbed)


@pytest.mark.parametrize("is_lowered_later", [False, True])
def test_records_past_a_topics_limit_are_cut_down_and_the_rest_are_not(fleet, is_lowered_later):
    limit = {"max.message.bytes": "5000"}
    for kind in ("results", "dead-letters"):
        fleet.create(kind, 1, {} if is_lowered_later else limit)
    fleet.create("jobs", 1)
    job = {"prompt": " abc", "max_tokens": 2}
    records = [{"value": json.dumps(job | {"id": f"{i}", "metadata": {"a": "x" * 900}})} for i in range(30)]
    records += [
        {
            "value": json.dumps(
                job | {"id": "result", "max_tokens": 400, "logprobs": True, "ignore_eos": True}
            )
        },
        {"value": json.dumps(job | {"id": "header"}), "headers": [("large", b"x" * 9000)]},
        {"value": b"x" * 30000, "key": b"letter"},
    ]
    worker = fleet.start("-X", "compression.type=none")
    if is_lowered_later:
        worker.wait_to_log("was given")
        for kind in ("results", "dead-letters"):
            fleet.configure(kind, limit)
    fleet.send(records)
    fleet.wait_until_done()

    results = list(map(RESULT.decode, fleet.read("results")))
    errors = {result["id"]: result["error"]["message"] for result in results if result["error"]}
    assert len(results) == len(records)
    assert errors.keys() == {"result", "header", "letter"}
    assert "max.message.bytes" in errors["result"] and "headers" in errors["header"]
    letters = {letter["id"]: letter for letter in map(LETTER.decode, fleet.read("dead-letters"))}
    assert {name: letter["truncated"] for name, letter in letters.items()} == {
        name: name == "letter" for name in errors
    }


def test_a_header_whose_name_hides_its_size_wedges_no_worker(fleet):
    """Python's client cannot put a NUL in a header's name, so this calls librdkafka itself."""
    fleet.create("jobs", 1)
    kafka, pointer, size = ctypes.CDLL("librdkafka.so.1"), ctypes.c_void_p, ctypes.c_ssize_t
    kafka.rd_kafka_conf_new.restype = kafka.rd_kafka_new.restype = kafka.rd_kafka_headers_new.restype = (
        pointer
    )
    conf, headers = pointer(kafka.rd_kafka_conf_new()), pointer(kafka.rd_kafka_headers_new(size(1)))
    for name, value in {"bootstrap.servers": fleet.flags[1], "message.max.bytes": "1048576"}.items():
        kafka.rd_kafka_conf_set(conf, name.encode(), value.encode(), None, size(0))
    client = pointer(kafka.rd_kafka_new(0, conf, ctypes.create_string_buffer(512), size(512)))
    name, job = b"a\0" + b"x" * 1_010_000, b'{"id": "hidden", "prompt": "a", "max_tokens": 1}'
    kafka.rd_kafka_header_add(headers, name, size(len(name)), b"v", size(1))
    topic, value, with_headers, end = 1, 4, 10, 0  # rd_kafka_vtype_t
    kafka.rd_kafka_producev(
        client, topic, fleet.topic("jobs").encode(), value, job, size(len(job)), with_headers, headers, end
    )
    assert kafka.rd_kafka_flush(client, 30_000) == 0
    kafka.rd_kafka_destroy(client)

    fleet.send([{"value": json.dumps(JOBS[0])}])
    fleet.start()
    fleet.wait_until_done()
    assert errors_by_id(fleet) == {"hidden": "too_long", "job-0": None}


def test_records_that_cannot_be_unpacked_fail_and_those_around_them_do_not(fleet):
    fleet.create("jobs", 1)
    large = {"compression.type": "zstd", "message.max.bytes": 10**8, "batch.size": 10**8, "linger.ms": 10000}
    producer = Producer(fleet.settings | large)
    producer.list_topics(fleet.topic("jobs"))
    for batch in [json.dumps(JOBS[0])], [b"a" * 15_000_000] * 2, [json.dumps(JOBS[1])], [b"a" * 30_000_000]:
        for value in batch:
            producer.produce(fleet.topic("jobs"), value, partition=0)
        producer.flush()
    fleet.start("-X", "receive.message.max.bytes=5000000", "-X", "fetch.max.bytes=2000000")
    fleet.wait_until_done()
    unreadable = {f"{fleet.topic('jobs')}:0:{offset}": "invalid_job" for offset in (1, 2, 4)}
    assert errors_by_id(fleet) == {"job-0": None, "job-1": None} | unreadable
    letters = list(map(LETTER.decode, fleet.read("dead-letters")))
    assert len(letters) == 3 and all(
        "receive.message.max.bytes" in each["error"]["message"] for each in letters
    )


def test_a_compacted_results_topic_is_named(fleet):
    fleet.create("results", 1, {"cleanup.policy": "compact"})
    fleet.create("jobs", 1)
    fleet.send([{"value": json.dumps(JOBS[0])}])
    worker = fleet.start()
    assert worker.process.wait(60) == 1
    assert f"cannot write to {fleet.topic('results')}" in worker.log() and "cleanup.policy" in worker.log()
