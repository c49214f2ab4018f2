"""Batches on a broker of their own, which has a proxy in front of one listener and ACLs on another."""

import collections
import contextlib
import json
import subprocess
import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

import chaos
from support import broker
from support.doctor import examine
from support.fleet import (
    LONG_SESSION,
    PATIENCE_SECONDS,
    TRANSACTION_SECONDS,
    Fleet,
    as_lines,
    make_jobs,
    run,
    wait_for,
)
from support.proxy import ADD_OFFSETS_TO_TXN, END_TXN, FIND_COORDINATOR, LISTENER, PRODUCE, SYNC_GROUP, Proxy
from support.watching import Ports

LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_guest="guest";'
SETTINGS = chaos.BROKER_SETTINGS | {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "listener.name.guests.sasl.enabled.mechanisms": "PLAIN",
    "listener.name.guests.plain.sasl.jaas.config": LOGIN,
}
GUEST = [
    "security.protocol=SASL_PLAINTEXT",
    "sasl.mechanism=PLAIN",
    "sasl.username=guest",
    "sasl.password=guest",
]

# Broken jobs, which fail without a model's work, and enough of them for three transactions.
BULKY = as_lines({"id": f"job-{i}", "unknown": "x" * 50_000} for i in range(100))


@pytest.fixture(scope="module")
def proxy():
    with Proxy() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def own(proxy):
    if not broker.is_available():
        pytest.skip("real Kafka needs Java and Maven: `scripts/test e2e` installs them")
    listeners = {LISTENER: "PLAINTEXT", "GUESTS": "SASL_PLAINTEXT"}
    with broker.running(settings=SETTINGS, listeners=listeners, advertise=proxy.advertise) as own:
        yield own


@pytest.fixture
def fleet(millrace, tiny_model, own, tmp_path):
    with Fleet(millrace, tiny_model, own.address, tmp_path) as fleet:
        yield fleet


@pytest.fixture
def kill_at(millrace, fleet, own, proxy):
    """Runs a command, and kills it as its first request of a kind goes out."""

    def kill_at(request, *arguments):
        flags = ["--brokers", own.addresses[LISTENER], "--topic-prefix", fleet.prefix]
        flags += ["-X", "transaction.timeout.ms=2000"]

        def kill(_):
            process.kill()

        with proxy.trap(request, kill):  # set first, so that the request cannot slip by
            process = subprocess.Popen([millrace, *arguments, *flags])
            assert process.wait(PATIENCE_SECONDS) < 0

    return kill_at


def attempts(fleet):
    fleet.wait_for_markers("jobs")
    headers = [dict(job.headers()) for job in fleet.read("jobs")]
    return collections.Counter((int(h["millrace.row"]), int(h.get("millrace.attempt", 0))) for h in headers)


def test_a_killed_submit_and_a_killed_redrive_each_send_every_row_once(fleet, kill_at, tmp_path):
    path = tmp_path / "jobs.jsonl"
    path.write_text(BULKY)
    kill_at(END_TXN, "submit", path, "--partitions", "2")
    assert 0 < len(wait_for(lambda: attempts(fleet))) < 100
    name = json.loads(wait_for(lambda: fleet.read("batches"))[0].value())["batch"]
    assert json.loads(fleet.run("status", name, "--json").stdout)["state"] == "submitting"
    other = fleet.run("submit", "-", "--batch", name, stdin=BULKY.replace("job-7", "job-x"), status=1)
    assert "from another input" in other.stderr
    kill_at(PRODUCE, "submit", path, "--batch", name)
    assert fleet.run("submit", path).stdout.strip() == name
    assert attempts(fleet) == {(row, 0): 1 for row in range(100)}

    worker = fleet.start()
    fleet.run("status", name, "--wait", status=3)
    worker.stop()
    kill_at(END_TXN, "redrive", name)
    assert 100 < wait_for(lambda: len(attempts(fleet)) > 100 and len(attempts(fleet))) < 200
    kill_at(PRODUCE, "redrive")
    fleet.run("redrive")
    assert "sent 0 jobs" in fleet.run("redrive", name).stderr
    assert attempts(fleet) == {(row, attempt): 1 for row in range(100) for attempt in (0, 1)}
    status = json.loads(fleet.run("status", name, "--json").stdout)
    assert (status["failed"], status["pending"], status["redriven"]) == (0, 100, 100)


def test_a_commit_that_librdkafka_holds_past_its_timeout_shows_and_loses_nothing(fleet, own, proxy):
    """The broker dies as the producer asks it for the group's coordinator."""
    ports = Ports()
    name = fleet.run("submit", "-", stdin=as_lines(make_jobs(20, (4,)))).stdout.strip()
    with contextlib.ExitStack() as traps:

        def arm(_):
            traps.enter_context(proxy.trap(FIND_COORDINATOR, lambda _: own.stop()))

        traps.enter_context(proxy.trap(ADD_OFFSETS_TO_TXN, arm))
        fleet.start(*ports.flags, "--brokers", own.addresses[LISTENER], "-X", "reconnect.backoff.max.ms=500")
        wait_for(lambda: ports.metrics().get("commit_pending_seconds", 0) > TRANSACTION_SECONDS + 2)
    assert ports.probes()["/live"] == 200
    own.start()
    results = map(json.loads, fleet.run("results", name, "--wait").stdout.splitlines())
    assert [result["error"] for result in results] == [None] * 20
    fleet.wait_for_markers("results")
    assert len(fleet.read("results")) == 20


@pytest.mark.parametrize("others", [0, 1])
def test_a_worker_that_is_stopped_as_it_joins_exits_cleanly_and_leaves_the_group(fleet, own, proxy, others):
    def stop(_):
        worker.process.terminate()
        time.sleep(1)  # in which it gets as far as it can without the reply

    for _ in range(others):
        fleet.start(*LONG_SESSION).wait_to_log("was given")
    with proxy.trap(SYNC_GROUP, stop) as sprung:
        worker = fleet.start("--brokers", own.addresses[LISTENER], *LONG_SESSION)
        assert sprung.wait(PATIENCE_SECONDS)
    assert worker.process.wait(PATIENCE_SECONDS) == 0, worker.log()
    assert len(fleet.group().members) == others


def test_a_worker_that_is_stopped_and_never_hears_its_assignment_exits_cleanly(fleet, own, proxy):
    def stop(_):
        worker.process.terminate()
        worker.process.wait(PATIENCE_SECONDS)

    with proxy.trap(SYNC_GROUP, stop) as sprung:
        worker = fleet.start("--brokers", own.addresses[LISTENER], *LONG_SESSION)
        assert sprung.wait(PATIENCE_SECONDS)
    assert worker.process.returncode == 0, worker.log()
    assert "could not leave the group" in worker.log()


def test_a_worker_that_cannot_reach_kafka_stays_live_and_shows_its_commit_as_pending(fleet, own, proxy):
    ports = Ports()
    fleet.start(*ports.flags, "--brokers", own.addresses[LISTENER], "--stall-timeout", "1")
    wait_for(lambda: ports.metrics().get("partitions") == 4)
    with proxy.trap(PRODUCE, lambda _: proxy.deafen()):
        fleet.send({"value": json.dumps(job)} for job in make_jobs(3, (2,)))
        wait_for(lambda: ports.metrics()["commit_pending_seconds"] > 1.2)
    assert set(ports.probes().values()) == {200} and ports.complete(" abc")[0] == 200
    proxy.cut()
    fleet.wait_until_done()
    wait_for(lambda: ports.metrics()["commit_pending_seconds"] == 0)
    assert len(fleet.read("results")) == 3


@pytest.fixture
def as_guest(fleet, own):
    flags = ["--brokers", own.addresses["GUESTS"], "--topic-prefix", fleet.prefix, "--partitions", "1"]
    return flags + [flag for setting in GUEST for flag in ("-X", setting)]


@pytest.fixture
def grant(fleet):
    def grant(kind, operation, suffix=""):
        pattern, allow = ResourcePatternType.PREFIXED, AclPermissionType.ALLOW
        parts = kind, fleet.prefix + suffix, pattern, "User:guest", "*", operation, allow
        rule = AclBinding(*parts)
        fleet.admin.create_acls([rule])[rule].result()  # the controller has it, and the broker soon will
        wait_for(lambda: fleet.admin.describe_acls(AclBindingFilter(*parts)).result())

    return grant


def test_a_missing_right_is_named_with_its_topic(fleet, millrace, as_guest, grant):
    def submit(status):
        return run(millrace, "submit", "-", *as_guest, stdin=as_lines(make_jobs(2)), status=status).stderr

    jobs = fleet.topic("jobs")
    assert f"{jobs}: this client needs the right to Describe it" in submit(1)
    grant(ResourceType.TOPIC, AclOperation.DESCRIBE)
    assert f"{jobs} does not exist, and this client lacks the right to Create it" in submit(1)
    grant(ResourceType.TOPIC, AclOperation.CREATE)
    assert f"right to Write the transactional id {fleet.topic('batches')}/" in submit(1)
    grant(ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE)
    assert f"{fleet.topic('batches')}: this client needs the right to Read it" in submit(1)
    grant(ResourceType.TOPIC, AclOperation.READ)
    assert f"right to Write to each of {jobs}" in submit(1)
    grant(ResourceType.TOPIC, AclOperation.WRITE)
    assert "submitted 2 jobs" in submit(0)


def test_doctor_names_each_right_that_a_worker_lacks(fleet, millrace, tiny_model, as_guest, grant):
    def doctor(*flags, status=1):
        return examine(millrace, "-m", tiny_model, *as_guest, *flags, status=status)

    def lacking():
        return [text.split("the right to ")[1].replace(fleet.prefix, "") for text in doctor().of("FAILED")]

    unseen = lacking()
    assert all(text.startswith("Describe it") for text in unseen[:5])
    assert unseen[5:] == ["Read the group ", "Write the transactional id /worker/*"]
    grant(ResourceType.TOPIC, AclOperation.DESCRIBE)
    grant(ResourceType.GROUP, AclOperation.READ)
    grant(ResourceType.TOPIC, AclOperation.WRITE, ".metrics")
    grant(ResourceType.TOPIC, AclOperation.READ, ".batches")
    for kind in ["jobs", "results", "metrics", "batches"]:
        fleet.create(kind, 1)
    assert lacking() == [
        "Create it: grant that, or create the topic",
        "Read the topic .jobs",
        "Write to the topic .batches",
        "Write to the topic .results",
        "Write the transactional id /worker/*",
    ]
    grant(ResourceType.TOPIC, AclOperation.CREATE, ".dead-letters")
    grant(ResourceType.TOPIC, AclOperation.READ, ".jobs")
    for kind in ["results", "dead-letters", "batches"]:
        grant(ResourceType.TOPIC, AclOperation.WRITE, f".{kind}")
    assert "check that yourself" in doctor("--instance-id", "one", status=0).of("WARNING", "rights")[0]
    grant(ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE, "/worker/")
    assert not doctor(status=0).of("WARNING", "rights")

    fleet.start(*as_guest)  # what passed is enough
    fleet.send([{"value": json.dumps(job)} for job in make_jobs(2, (2,))] + [{"value": "{}"}])
    fleet.wait_until_done()
    assert (len(fleet.read("results")), len(fleet.read("dead-letters"))) == (3, 1)

    found = doctor("-X", "sasl.password=not-hunter2")
    assert "cannot log in" in found.of("FAILED", "brokers")[0] and "hunter2" not in found.output


def test_doctor_names_an_advertised_address_that_is_out_of_reach(millrace, tiny_model, own, proxy):
    proxy.deafen()
    try:
        flags = ["--brokers", proxy.behind[0], "--connect-timeout", "3"]
        [text] = examine(millrace, "-m", tiny_model, *flags, status=1).of("FAILED")
    finally:
        proxy.cut()
    assert f"advertises {own.addresses[LISTENER]}, which does not answer" in text


def test_each_kind_of_fault_leaves_every_job_answered_once(millrace, own, proxy, tmp_path):
    with chaos.Chaos(millrace, [own], proxy, tmp_path, seed=1) as short:
        report = short.run(jobs=600, faults=len(chaos.FAULTS))
    assert report["faults"].keys() == chaos.FAULTS.keys()
    assert report["distinct_texts"] > 500
