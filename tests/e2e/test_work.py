"""`millrace work` on real Kafka."""

import base64
import ctypes
import json
import re
import signal

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

from support import broker
from support.fleet import JOB, LETTER, METRIC, RESULT, Fleet, answers, as_lines, make_jobs, run, wait_for

JOBS = make_jobs(500, (1, 4, 40))
SLOWLY = ["--parallel", "4", "--kernels", "scalar"]  # so that a test can act in mid-batch on any machine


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


def check_exactly_once(fleet, undisturbed):
    fleet.wait_until_done()
    results = map(RESULT.decode, fleet.read("results"))
    assert sorted((result["id"], result["text"]) for result in results) == undisturbed
    metrics = [metric for metric in map(METRIC.decode, fleet.read("metrics")) if metric["kind"] == "job"]
    assert len(metrics) == len(JOBS)
    assert fleet.read("dead-letters") == []
    return {metric["worker"] for metric in metrics}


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
        wait_for(lambda: any("," in (commit.metadata or "") for commit in fleet.commits()))
        worker.kill()
        assert fleet.lag() > 0
    fleet.start("--instance-id", "stable")
    assert len(check_exactly_once(fleet, undisturbed)) == 2


def test_sigterm_commits_what_is_finished_and_leaves_the_group(fleet, undisturbed):
    send_jobs(fleet)
    hold_results = ["--commit-interval", "3600000", "--metrics-interval", "200"]
    worker = fleet.start(*SLOWLY, *hold_results, "-X", "session.timeout.ms=300000")
    wait_for(lambda: re.search(r": [1-9]\d* jobs in", worker.log()))
    assert fleet.read("results") == []
    worker.stop()
    fleet.wait_for_markers("results")
    assert 0 < len(fleet.read("results")) < len(JOBS)
    assert fleet.admin.describe_consumer_groups([fleet.prefix])[fleet.prefix].result().members == []
    fleet.start()
    check_exactly_once(fleet, undisturbed)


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
    first.stop()
    fleet.start()
    assert len(check_exactly_once(fleet, undisturbed)) >= 2


def test_a_broker_that_crashes_fails_no_job(millrace, tiny_model, tmp_path, undisturbed):
    if not broker.is_available():
        pytest.skip("real Kafka needs Java and Maven")
    with broker.running() as own, Fleet(millrace, tiny_model, own.address, tmp_path) as fleet:
        send_jobs(fleet)
        worker = fleet.start(*SLOWLY)
        wait_for_progress(fleet)
        own.stop()
        worker.wait_to_log("the worker will try again")
        own.start()
        worker.wait_to_log("commits are going through again")
        worker.stop()
        fleet.start()
        check_exactly_once(fleet, undisturbed)


def test_records_that_a_topic_refuses_are_cut_down_and_the_rest_are_not(fleet):
    for kind in ("results", "dead-letters"):
        fleet.create(kind, 1, {"max.message.bytes": "5000"})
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
    fleet.send(records)
    fleet.start("-X", "compression.type=none")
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


def test_another_programs_commit_is_followed_and_a_newer_releases_is_refused(fleet):
    fleet.create("jobs", 1)
    fleet.send({"value": json.dumps(job)} for job in JOBS[:3])
    fleet.commit(1, "millrace:2:1")
    worker = fleet.start()
    assert worker.process.wait() == 1
    assert "upgrade this worker" in worker.log()

    fleet.commit(1, "theirs")
    worker = fleet.start()
    fleet.wait_until_done()
    assert "another program" in worker.log()
    assert sorted(RESULT.decode(message)["id"] for message in fleet.read("results")) == ["job-1", "job-2"]


def test_a_topic_that_is_made_again_loses_no_job_silently(fleet):
    fleet.create("jobs", 1)
    fleet.send({"value": json.dumps(job)} for job in JOBS[:10])
    worker = fleet.start("-X", "session.timeout.ms=60000", "-X", "fetch.error.backoff.ms=3000")
    fleet.wait_until_done()
    worker.process.send_signal(signal.SIGSTOP)  # so that it never sees the topic missing
    fleet.admin.delete_topics([fleet.topic("jobs")])[fleet.topic("jobs")].result()
    wait_for(lambda: not fleet.partitions("jobs"))
    fleet.create("jobs", 1)
    worker.process.send_signal(signal.SIGCONT)
    worker.wait_to_log("offset reset")
    fleet.send({"value": json.dumps(job)} for job in JOBS[10:40])
    assert worker.process.wait(60) == 1
    assert "made again" in worker.log()

    fleet.start()
    fleet.wait_until_done()
    assert sorted(RESULT.decode(m)["id"] for m in fleet.read("results")) == sorted(j["id"] for j in JOBS[:40])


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
    codes = {r["id"]: r["error"] and r["error"]["code"] for r in map(RESULT.decode, fleet.read("results"))}
    assert codes == {"hidden": "too_long", "job-0": None}


def test_a_record_that_cannot_be_unpacked_is_named_and_the_advice_works(fleet):
    fleet.create("jobs", 1)
    producer = Producer(fleet.settings | {"compression.type": "zstd", "message.max.bytes": 10**8})
    producer.produce(fleet.topic("jobs"), b"a" * 30_000_000)
    producer.flush()
    worker = fleet.start("-X", "receive.message.max.bytes=5000000", "-X", "fetch.max.bytes=2000000")
    assert worker.process.wait(60) == 1
    assert "partition 0, at offset 0" in worker.log() and "receive.message.max.bytes" in worker.log()
    fleet.start()
    fleet.wait_until_done()
    assert [RESULT.decode(message)["error"]["code"] for message in fleet.read("results")] == ["too_long"]


def test_a_compacted_results_topic_is_named(fleet):
    fleet.create("results", 1, {"cleanup.policy": "compact"})
    fleet.create("jobs", 1)
    fleet.send([{"value": json.dumps(JOBS[0])}])
    worker = fleet.start()
    assert worker.process.wait(60) == 1
    assert f"cannot write to {fleet.topic('results')}" in worker.log() and "cleanup.policy" in worker.log()
