"""The schema registry and bare Avro, with Confluent's own serializers on the other side."""

import base64
import io
import json
import time
from datetime import datetime, timezone

import fastavro
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from support import registry as stand_in
from support.certificates import KEY_PASSWORD, Certificates
from support.fleet import JOB, SCHEMAS, Fleet, answers, as_lines, run, wait_for

OURS = json.loads((SCHEMAS / "job.avsc").read_text())
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
SHORT = {"prompt": " abc", "max_tokens": 2, "ignore_eos": True}


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def bare(schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return body.getvalue()


def framed(number, body):
    return b"\0" + number.to_bytes(4, "big") + body


ROW = record("Row", id="string", prompt="string", max_tokens="int", ignore_eos="boolean")


@pytest.fixture
def registry():
    with stand_in.running() as running:
        yield running


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path, registry):
    with Fleet(millrace, tiny_model, kafka, tmp_path) as made:
        made.create("jobs", 1)
        made.flags += ["--schema-registry", registry.address]
        yield made


def serialize(fleet, client, schema, job, references=(), **options):
    serializer = AvroSerializer(
        client, Schema(json.dumps(schema), "AVRO", list(references)), conf=BY_TOPIC | options
    )
    context = SerializationContext(fleet.topic("jobs"), MessageField.VALUE, [])
    return {"value": serializer(job, context), "headers": context.headers}


def deserialize(fleet, client, kind):
    deserializer = AvroDeserializer(client, conf=BY_TOPIC)
    return [
        deserializer(each.value(), SerializationContext(each.topic(), MessageField.VALUE, each.headers()))
        for each in fleet.read(kind)
    ]


def results(fleet, registry):
    fleet.wait_until_done()
    found = deserialize(fleet, SchemaRegistryClient({"url": registry.address}), "results")
    assert len({each["id"] for each in found}) == len(found)
    return {each["id"]: each for each in found}


def test_jobs_of_many_schemas_mean_the_same_and_confluent_reads_all_that_comes_back(fleet, registry):
    client = SchemaRegistryClient({"url": registry.address})
    older = OURS | {"fields": [field for field in OURS["fields"] if field["name"] in {"id", *SHORT}]}
    newer = OURS | {"fields": [{"name": "priority", "type": "int", "default": 5}, *OURS["fields"]]}
    client.register_schema("shared/turn", Schema(json.dumps(record("acme.Note", text="string")), "AVRO"))
    referring = ROW | {"fields": [*ROW["fields"], {"name": "metadata", "type": "acme.Note"}]}
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    as_json = registry.add("other", {"schema": "{}", "schemaType": "JSON"})
    fleet.send(
        [
            serialize(fleet, client, OURS, SHORT | {"id": "ours"}),
            serialize(fleet, client, older, SHORT | {"id": "older"}),
            serialize(fleet, client, newer, SHORT | {"id": "newer", "priority": 1}),
            serialize(fleet, client, ROW, SHORT | {"id": "header"}, **in_header),
            serialize(
                fleet,
                client,
                referring,
                SHORT | {"id": "referring", "metadata": {"text": "hi"}},
                [SchemaReference("acme.Note", "shared/turn", 1)],
            ),
            serialize(
                fleet, client, record("Least", id="long", prompt="string"), {"id": 17, "prompt": " abc"}
            ),
            {"value": framed(as_json, json.dumps(SHORT | {"id": "json-schema"}).encode())},
            {"value": JOB.encode(SHORT | {"id": "single-object"})},
            {"value": json.dumps(SHORT | {"id": "json"})},
            *(serialize(fleet, client, ROW, SHORT | {"id": f"row-{i}"}) for i in range(20)),
        ]
    )
    registry.requests.clear()
    worker = fleet.start()
    fleet.wait_until_done()
    fetched = [request.path for request in registry.requests if request.method == "GET"]
    assert len(fetched) == len(set(fetched))

    found = results(fleet, registry)
    assert len(found) == 29
    assert [each["error"] for each in found.values() if each["error"]] == []
    assert found.pop("17")["text"].startswith(found["json"]["text"])
    assert {each["text"] for each in found.values()} == {found["json"]["text"]}
    assert found["referring"]["metadata"] == {"text": "hi"}
    assert sum(each["kind"] == "job" for each in deserialize(fleet, client, "metrics")) == 29
    assert worker.log().count("passing over these fields of the Avro schema millrace.Job: priority;") == 1


def test_an_unknown_id_or_an_unusable_schema_is_a_bad_job(fleet, registry):
    client = SchemaRegistryClient({"url": registry.address})
    protobuf = registry.add("p", {"schema": "message M {}", "schemaType": "PROTOBUF"})
    dangling = {"schema": json.dumps(ROW), "references": [{"name": "X", "subject": "gone", "version": 1}]}
    guid = b"\1" + bytes(range(16))
    cases = {
        "the schema with id 999: the schema registry has none such": {"value": framed(999, b"")},
        "id 00010203-0405-0607-0809-0a0b0c0d0e0f": {"value": b"x", "headers": {"__value_schema_id": guid}},
        "is neither 00 and an id": {"value": b"x", "headers": {"__value_schema_id": b"\2"}},
        "it is PROTOBUF": {"value": framed(protobuf, b"")},
        "its reference to gone": {"value": framed(registry.add("d", dangling), b"")},
        "corrupt Avro": {"value": framed(registry.add("r", {"schema": json.dumps(ROW)}), b"\1")},
    }
    fleet.send([case | {"key": message} for message, case in cases.items()])
    worker = fleet.start()
    found = results(fleet, registry)
    assert found.keys() == cases.keys()
    for message, result in found.items():
        assert result["error"]["code"] == "invalid_job"
        assert message in result["error"]["message"]
    assert guid in [letter["schema_id"] for letter in deserialize(fleet, client, "dead-letters")]

    worker.stop()
    fleet.run("redrive")
    fleet.wait_for_markers("jobs")
    assert [dict(job.headers() or []).get("__value_schema_id") for job in fleet.read("jobs")].count(guid) == 2


def test_a_redrive_that_cannot_get_a_letters_schema_stops_and_leaves_it_for_the_next(
    fleet, registry, millrace
):
    worker = fleet.start()
    fleet.send([{"value": b"broken"}])
    fleet.wait_until_done()
    worker.stop()
    assert "give --schema-registry" in run(millrace, "redrive", *fleet.flags[:-2], status=1).stderr
    registry.outage = stand_in.failure(401, "Unauthorized")
    assert "answered 401" in fleet.run("redrive", status=1).stderr
    registry.outage = None
    fleet.send([{"value": b"no letter"}], kind="dead-letters")
    log = fleet.run("redrive", status=3).stderr
    assert "sent 1 jobs" in log and "left 1 that cannot be sent back" in log


def test_a_registry_in_trouble_fails_no_job_and_costs_no_place_in_the_group(fleet, registry):
    registry.outage = stand_in.failure(50001, "Error in the backend data store")
    worker = fleet.start("-X", "max.poll.interval.ms=3000")
    worker.wait_to_log("Error in the backend data store")
    registry.outage = None
    fleet.send([{"value": json.dumps(SHORT | {"id": "before"})}])
    fleet.wait_until_done()

    def members():
        group = fleet.group()
        return [member.member_id for member in group.members]

    before = members()
    registry.awake.clear()
    fleet.send(
        [
            {
                "value": framed(
                    registry.add("s", {"schema": json.dumps(ROW)}), bare(ROW, SHORT | {"id": "during"})
                )
            }
        ]
    )
    wait_for(lambda: registry.requests[-1].method == "GET")
    time.sleep(4)  # past max.poll.interval.ms
    registry.outage = stand_in.failure(401, "Unauthorized")
    registry.awake.set()
    worker.wait_to_log("answered 401")
    assert members() == before
    registry.outage = None
    assert {name: each["error"] for name, each in results(fleet, registry).items()} == {
        "before": None,
        "during": None,
    }

    registry.awake.clear()
    fleet.send([{"value": framed(99, b"")}])
    wait_for(lambda: registry.requests[-1].path.endswith("/99"))
    worker.stop()
    assert fleet.lag() > 0


def test_a_batch_needs_only_the_right_to_read_once_the_schemas_are_there(fleet, registry):
    registry.is_read_only = True
    error = fleet.run("submit", "-", stdin=as_lines([SHORT]), status=1).stderr
    assert f"the subject {fleet.topic('jobs')}-value" in error
    assert "register the .avsc file" in error

    registry.add(f"{fleet.topic('jobs')}-value", {"schema": json.dumps(OURS | {"doc": "Their own words."})})
    for name, kind in {"result": "results", "dead_letter": "dead-letters", "metric": "metrics"}.items():
        registry.add(f"{fleet.topic(kind)}-value", {"schema": (SCHEMAS / f"{name}.avsc").read_text()})
    fleet.start()
    [result] = answers(fleet.run("batch", "-", stdin=as_lines([SHORT])).stdout)
    assert result["completion_tokens"] == 2
    assert [message.value()[:5] for message in fleet.read("jobs")] == [framed(1, b"")]
    fleet.run("status")


def test_each_way_to_log_in_works_and_shows_no_secret(millrace, fleet, kafka, tmp_path):
    certificates = Certificates(tmp_path)
    file = tmp_path / "client.properties"

    def submit(url, *lines, status=0):
        own = [f"ca.location={certificates.authority}", f"certificate.location={certificates.client}"]
        own += [f"key.location={certificates.client_key}", f"key.password={KEY_PASSWORD}"]
        file.write_text(
            "\n".join(
                [f"schema.registry.url={url}", *(f"schema.registry.ssl.{each}" for each in own), *lines]
            )
        )
        flags = ["--brokers", kafka, "--topic-prefix", fleet.prefix, "-F", file, "--log-level", "debug"]
        log = run(millrace, "submit", "-", *flags, stdin=as_lines([SHORT]), status=status).stderr
        assert "hunter2" not in log
        return log

    with stand_in.running(certificates.server_context()) as registry:
        url = registry.address
        registry.authorization = "Basic " + base64.b64encode(b"ann:a/hunter2").decode()
        submit(url, "basic.auth.credentials.source=USER_INFO", "basic.auth.user.info=ann:a/hunter2")
        submit(url.replace("//", "//ann:a%2Fhunter2@"))
        assert "percent-encoded" in submit(url.replace("//", "//ann:a/hunter2@"), status=2)
        assert f"{url} answered 401" in submit(url.replace("//", "//ann:not-hunter2@"), status=1)
        assert "certificate" in submit(
            url, f"schema.registry.ssl.ca.location={certificates.stranger}", status=1
        )
        registry.authorization = "Bearer hunter2"
        submit(url, "bearer.auth.token=hunter2", "bearer.auth.logical.cluster=lsrc-1")
        assert registry.requests[-1].headers["target-sr-cluster"] == "lsrc-1"


def test_a_command_turns_to_the_next_server_and_gives_up_in_time(fleet, registry):
    with stand_in.running() as broken:
        broken.outage = stand_in.failure(50003, "Error while forwarding the request")
        fleet.flags[-1] = broken.address
        assert (
            "answered 500"
            in fleet.run("submit", "-", "--connect-timeout", "5", stdin=as_lines([SHORT]), status=1).stderr
        )
        fleet.flags[-1] = f"{broken.address}, {registry.address}/"
        fleet.run("submit", "-", stdin=as_lines([SHORT]))
    assert list(registry.subjects) == [f"{fleet.topic('jobs')}-value"]


def test_sparks_bare_avro_is_read_with_the_schema_that_is_given(fleet, registry, tmp_path):
    micros = {"type": "long", "logicalType": "timestamp-micros"}
    columns = {field["name"]: [field["type"], "null"] for field in ROW["fields"]} | {
        "deadline": [micros, "null"]
    }
    schema = record("topLevelRecord", **columns)
    (tmp_path / "spark.avsc").write_text("\ufeff" + json.dumps(schema, indent=1), "utf-8", newline="\r\n")
    years = {"due": 2999, "late": 2001}
    jobs = [
        SHORT | {"id": name, "deadline": datetime(year, 1, 1, tzinfo=timezone.utc)}
        for name, year in years.items()
    ]
    fleet.send([{"value": bare(schema, job)} for job in jobs])
    assert fleet.read("jobs")[0].value()[0] == 0  # the registry's magic byte
    fleet.start("--job-schema", tmp_path / "spark.avsc")
    found = results(fleet, registry)
    assert found["due"]["completion_tokens"] == 2
    assert found["late"]["error"]["code"] == "deadline_passed"
