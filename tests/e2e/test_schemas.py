"""The .avsc files and our encodings, against fastavro.

tests/unit/schemas/test_golden.c holds the C code to the records of golden.json. These tests hold those
records to fastavro, by way of the example in docs/records.md.
"""

import base64
import contextlib
import io
import json
import re
from datetime import datetime, timezone
from pathlib import Path

import fastavro
import pytest

ROOT = Path(__file__).resolve().parents[2]
GOLDEN = json.loads((ROOT / "tests/unit/schemas/golden.json").read_text(encoding="utf-8"))
MANUAL = (ROOT / "docs/records.md").read_text(encoding="utf-8")
RECORDS = ["job", "result", "dead_letter", "metric"]


@pytest.fixture
def example(monkeypatch):
    """What the manual's example defines."""
    monkeypatch.chdir(ROOT)
    names = {}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    return names | {"printed": printed.getvalue()}


def schema_of(name):
    return json.loads((ROOT / f"schemas/{name}.avsc").read_text(encoding="utf-8"))


def records_in(schema):
    if isinstance(schema, dict) and schema.get("type") == "record":
        yield schema
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from records_in(part)


def in_avro_shape(record):
    """A JSON record as the manual says that Avro holds it."""
    record = record | {
        name: base64.b64decode(record[name])
        for name in ("key", "value", "schema_id")
        if record.get(name) is not None
    }
    if "deadline" in record:
        record["deadline"] = datetime.fromtimestamp(record["deadline"] / 1000, timezone.utc)
    if metadata := record.get("metadata"):
        texts = {
            key: json.dumps(value, separators=(",", ":"))
            for key, value in metadata.items()
            if not isinstance(value, str | None)
        }
        record |= {"metadata": metadata | texts, "metadata_json_keys": list(texts) or None}
    return record


@pytest.mark.parametrize("name", GOLDEN)
def test_fastavro_writes_our_bytes_from_our_json(example, name):
    kind = example["load"](name.split("-")[0])
    record = in_avro_shape(json.loads(GOLDEN[name]["json"]))
    if kwargs := re.search(r'"chat_template_kwargs":(\{.*?\})', GOLDEN[name]["json"]):
        record["chat_template_kwargs"] = kwargs[1]
    if "response_format" in record:
        record["response_format"] = json.dumps(record["response_format"], separators=(",", ":"))
    value = bytes.fromhex(GOLDEN[name]["avro"])
    assert example["encode"](kind, record) == value
    decoded = example["decode"](kind, value)
    assert decoded == dict.fromkeys(decoded) | record


def test_the_manuals_example_runs_and_refuses_a_misspelt_field(example):
    assert example["printed"] == "{'table': 'stories'}\n"
    with pytest.raises(ValueError, match="promt"):
        example["encode"](example["load"]("job"), {"promt": "hi"})


@pytest.mark.parametrize("name", RECORDS)
def test_every_field_is_documented(name):
    for record in records_in(schema_of(name)):
        assert record["doc"]
        for field in record["fields"]:
            assert field["doc"]
            assert re.search(rf"[`{{ ]{field['name']}[`}},]", MANUAL), field["name"]


@pytest.mark.parametrize("name", RECORDS)
def test_a_writer_that_lacks_every_field_is_read_with_defaults(name):
    reader = schema_of(name)
    record = fastavro.schemaless_reader(io.BytesIO(), reader | {"fields": []}, reader)
    assert record == {field["name"]: field["default"] for field in reader["fields"]}
    assert fastavro.validate(record, reader)


def test_a_type_that_two_schemas_define_is_the_same_in_both():
    seen = {}
    for name in RECORDS:
        for record in records_in(schema_of(name)):
            assert seen.setdefault(record["name"], record) == record
    assert {"Error", "Source"} <= seen.keys()
