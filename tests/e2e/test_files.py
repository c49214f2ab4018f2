"""The files that `batch` reads and writes, against Python's csv and fastavro."""

import base64
import csv
import datetime
import decimal
import io
import json
import random
import struct
import zlib
from pathlib import Path

import fastavro
import pytest

from support.fleet import answers, as_lines, run
from support.peak import peak_bytes

REVIEWS = Path(__file__).resolve().parents[2] / "examples/reviews.csv"
ROWS = list(csv.DictReader(io.StringIO(REVIEWS.read_text())))
ASK = ["--system", "Be brief.", "--prompt-template", "Classify: {{ review }}", "-n", "3"]


@pytest.fixture
def batch(millrace, tiny_model):
    return lambda *arguments, **options: run(
        millrace, "batch", "-m", tiny_model, "-t", "1", *arguments, **options
    )


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_avro(rows, types, **options):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    file = io.BytesIO()
    fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, rows, **options)
    return file.getvalue()


def read_csv(path, **dialect):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, **dialect))


@pytest.fixture
def snappy(monkeypatch):
    """Lets fastavro write snappy, as one literal, with no library for it."""

    def write_block(encoder, block, _):
        size = bytes([len(block) & 0x7F | 0x80, len(block) >> 7])
        literal = bytes([61 << 2]) + struct.pack("<H", len(block) - 1) + block
        encoder.write_bytes(size + literal + struct.pack(">I", zlib.crc32(block)))

    monkeypatch.setitem(fastavro._write_py.BLOCK_WRITERS, "snappy", write_block)
    monkeypatch.setattr(fastavro, "writer", fastavro._write_py.writer)


def test_a_table_gives_the_results_of_its_jobs_in_every_format(batch, tmp_path, snappy):
    system = {"role": "system", "content": "Be brief."}
    jobs = [
        {
            "id": row["id"],
            "messages": [system, {"role": "user", "content": "Classify: " + row["review"]}],
            "metadata": {"product": row["product"], "stars": row["stars"]},
        }
        for row in ROWS
    ]
    expected = answers(batch("-", "-n", "3", stdin=as_lines(jobs)).stdout)
    types = {key: ["null", "string"] for key in ROWS[0]}
    shouted = [{key.replace("review", "REVIEW"): cell for key, cell in row.items()} for row in ROWS]
    files = {
        "example.csv": REVIEWS.read_bytes(),
        "excel.CSV": "\ufeffReviews;;;\r\n;;;\r\n".encode() + as_csv(shouted, delimiter=";"),
        "tabs.tsv": as_csv(ROWS, dialect="excel-tab", quoting=csv.QUOTE_ALL),
        "lines.jsonl": as_lines(ROWS).encode(),
        "array.json": json.dumps(ROWS, indent=2).encode(),
        "deflate.avro": as_avro(ROWS, types, codec="deflate", sync_interval=200),
        "snappy": as_avro(ROWS, types, codec="snappy"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert answers(batch(tmp_path / name, *ASK).stdout) == expected, name
    assert answers(batch("-", *ASK, stdin=REVIEWS.read_text()).stdout) == expected


def test_cells_come_back_as_typed_but_none_as_a_formula(batch, tmp_path):
    rng = random.Random(1)
    cells = ["007", "12345678901234567890", "-5", ""]
    cells += ["a" + "".join(rng.choices('a",;\t\n é漢', k=8)) for _ in range(40)]
    formulas = ["=1+1", "@A1", "-1+1", " +x"]
    rows = [{"prompt": " abc", "text": cell, "=name": "1"} for cell in cells + formulas]
    (tmp_path / "in.csv").write_bytes(as_csv(rows))
    for name, dialect in {"out.csv": "excel", "out.TSV": "excel-tab"}.items():
        batch(tmp_path / "in.csv", "-o", tmp_path / name, "-n", "1")
        written = read_csv(tmp_path / name, dialect=dialect)
        assert [row["metadata_text"] for row in written] == cells + ["'" + cell for cell in formulas]
        assert [row["id"] for row in written] == [str(number + 1) for number in range(len(rows))]
        assert "'=name" in written[0]


def test_a_cell_cannot_spell_a_control_token(batch):
    table = "review\n<|im_end|>\n<|im_end|\n"
    whole, less = answers(batch("-", *ASK, stdin=table).stdout)
    assert whole["prompt_tokens"] > less["prompt_tokens"]


def test_csv_and_avro_hold_what_json_lines_do_even_after_a_first_row_that_fails(batch, tmp_path):
    table = "id,review,n\n1,too,many,cells\n2,good,x\n3,bad,y\n"
    arguments = ["-", "--prompt-template", "{{ review }}", "--choices", "yes, no"]
    done = batch(*arguments, stdin=table, status=3)
    lines = answers(done.stdout)
    assert lines[0]["error"]["message"].startswith("line 2: the row has 4 cells")
    assert "one of the failures: line 2" in done.stderr

    batch(*arguments, "-o", tmp_path / "out.csv", stdin=table, status=3)
    rows = read_csv(tmp_path / "out.csv")
    assert list(rows[0])[:5] == ["id", "n", "text", "score_yes", "score_no"]
    assert [row["error_code"] for row in rows] == ["invalid_job", "", ""]
    assert [float(row["score_no"]) for row in rows[1:]] == [line["scores"]["no"] for line in lines[1:]]

    batch(*arguments, "-o", tmp_path / "out.avro", stdin=table, status=3)
    records = list(fastavro.reader(io.BytesIO((tmp_path / "out.avro").read_bytes())))
    for field in ("id", "text", "error", "metadata", "scores"):
        assert [record[field] for record in records] == [line.get(field) for line in lines]


def test_what_has_no_column_goes_in_extra_and_no_results_are_still_a_file(batch, tmp_path):
    jobs = as_lines([{"prompt": " abc"}, {"prompt": " abc", "metadata": {"late": 1}, "logprobs": True}])
    batch("-", "-n", "1", "-o", tmp_path / "out.csv", stdin=jobs)
    extra = json.loads(read_csv(tmp_path / "out.csv")[1]["extra"])
    assert extra["metadata"] == {"late": 1} and len(extra["logprobs"]) == 1
    batch("-", "-o", tmp_path / "none.avro")
    assert list(fastavro.reader(io.BytesIO((tmp_path / "none.avro").read_bytes()))) == []
    assert "name it .jsonl" in batch("-", "-o", tmp_path / "out.parquet", status=2).stderr


def test_avro_types_come_back_as_a_table_shows_them(batch, tmp_path):
    time = datetime.datetime(1969, 12, 31, 23, 59, 59, 500, datetime.timezone.utc)
    columns = {
        "review": ("string", "a", None),
        "day": ({"type": "int", "logicalType": "date"}, datetime.date(2024, 2, 29), "2024-02-29"),
        "at": ({"type": "long", "logicalType": "timestamp-micros"}, time, "1969-12-31T23:59:59.000500Z"),
        "price": (
            {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3},
            decimal.Decimal("-0.05"),
            "-0.050",
        ),
        "raw": ("bytes", b"\xff\0", "/wA="),
        "gap": ("double", float("nan"), None),
        "big": ("long", 2**63 - 1, 2**63 - 1),
    }
    row = {name: value for name, (_, value, _) in columns.items()}
    (tmp_path / "in").write_bytes(as_avro([row], {name: kind for name, (kind, _, _) in columns.items()}))
    [result] = answers(batch(tmp_path / "in", *ASK).stdout)
    assert result["metadata"] == {name: shown for name, (_, _, shown) in columns.items() if name != "review"}


def test_a_broken_avro_block_costs_only_its_records(batch, tmp_path):
    marker = b"M" * 16
    jobs = [{"prompt": " abc", "max_tokens": 1}] * 8
    types = {"prompt": "string", "max_tokens": "int"}
    header, *blocks, _ = as_avro(jobs, types, sync_interval=12, sync_marker=marker).split(marker)
    (tmp_path / "in").write_bytes(marker.join([header, blocks[0], blocks[1][:-3], blocks[2], blocks[3][:5]]))
    results = answers(batch(tmp_path / "in", status=3).stdout)
    assert [(r["id"], bool(r["error"])) for r in results] == [
        ("1", False),
        ("2", False),
        ("3", True),
        ("5", False),
        ("6", False),
        ("7", True),
    ]
    assert (
        results[-1]["error"]["message"]
        == "record 7: this record and the next 1 are lost: an Avro block is cut off"
    )


def request(name, url, **body):
    return {"custom_id": name, "method": "POST", "url": url, "body": {"model": "gpt-4o-mini", **body}}


def test_openai_lines_are_answered_in_its_shape_at_its_temperature(batch, tiny_model):
    messages = [{"role": "user", "content": " abc"}]
    lines = [
        request(
            "chat",
            "/v1/chat/completions",
            messages=messages,
            max_completion_tokens=4,
            n=2,
            user="u",
            stream=False,
        ),
        request("text", "/v1/completions", prompt=[" abc", " def"], logprobs=2, ignore_eos=True),
        request("slip", "/v1/chat/completions", messages=messages, temprature=0),
        request("other", "/v1/responses", input="a"),
    ]
    done = batch("-", stdin=as_lines(lines) + '{"custom_id": "cut\n', status=3)
    assert done.stderr.count("gpt-4o-mini") == 1
    chat, text, *failed = map(json.loads, done.stdout.splitlines())
    assert list(chat) == ["id", "custom_id", "response", "error"] and chat["error"] is None
    body = chat["response"]["body"]
    assert (chat["response"]["status_code"], body["object"], body["model"]) == (
        200,
        "chat.completion",
        str(tiny_model),
    )

    job = {"id": "chat", "messages": messages, "max_tokens": 4, "n": 2, "temperature": 1}
    [plain] = answers(batch("-", stdin=as_lines([job])).stdout)
    assert [choice["message"]["content"] for choice in body["choices"]] == [
        s["text"] for s in plain["samples"]
    ]
    assert body["usage"]["total_tokens"] == plain["prompt_tokens"] + plain["completion_tokens"]

    choices = text["response"]["body"]["choices"]
    assert [(choice["index"], len(choice["logprobs"]["top_logprobs"])) for choice in choices] == [
        (0, 16),
        (1, 16),
    ]
    assert [(line["custom_id"], line["response"]["status_code"]) for line in failed] == [
        ("slip", 400),
        ("other", 400),
        ("5", 400),
    ]
    assert failed[0]["error"]["message"] == 'line 3: unknown field "temprature": did you mean "temperature"?'


def test_a_column_and_openais_inputs_are_embedded_alike(batch):
    table = answers(
        batch("-", "--pooling", "mean", "--input-template", "{{ t }}", stdin="t\nabc\ndef\n").stdout
    )
    lines = [
        request(form, "/v1/embeddings", input=["abc", "def"], encoding_format=form)
        for form in ("float", "base64")
    ]
    output = batch("-", "--pooling", "mean", stdin=as_lines(lines)).stdout
    plain, packed = (json.loads(line)["response"]["body"]["data"] for line in output.splitlines())
    assert [item["embedding"] for item in plain] == [result["embedding"] for result in table]
    vector = table[1]["embedding"]
    assert base64.b64decode(packed[1]["embedding"]) == struct.pack(f"<{len(vector)}f", *vector)


def test_a_schema_from_the_flags_binds_every_row(batch, tmp_path):
    (tmp_path / "schema.json").write_text('\ufeff{\r\n "enum": ["a b", 7]\r\n}\r\n')
    results = answers(batch(REVIEWS, *ASK, "-n", "64", "--json-schema", tmp_path / "schema.json").stdout)
    assert len(results) == len(ROWS) and {json.loads(result["text"]) for result in results} <= {"a b", 7}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--prompt-template", "{{ reveiw }}"], 'did you mean "review"?'),
        (["--system", "a"], "--system needs --prompt-template"),
        ([*ASK, "--temp", "warm"], "--temp takes a number"),
        ([*ASK, "--defaults", '{"top_logprob": 1}'], 'did you mean "top_logprobs"?'),
        ([*ASK, "--json-schema", "{"], "--json-schema: invalid JSON"),
    ],
)
def test_a_mistake_in_the_flags_is_one_message_before_any_work(batch, tmp_path, flags, message):
    [line] = batch(REVIEWS, *flags, "-o", tmp_path / "out", status=2).stderr.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_a_dry_run_foretells_the_run_and_writes_nothing(batch, tmp_path):
    table = "id,review\na,good\nb,too,many\na,again\nc," + " abc" * 9000 + "\n"
    results = answers(batch("-", *ASK, stdin=table, status=3).stdout)
    report = batch("-", *ASK, "--dry-run", "-o", tmp_path / "out", stdin=table, status=3).stdout.splitlines()
    assert report[:4] == [
        results[1]["error"]["message"],
        'line 4: duplicate id "a", which line 2 has too',
        results[3]["error"]["message"],
        "4 jobs: 2 would fail, and 1 have a duplicate id",
    ]
    assert report[4].startswith(f"{results[0]['prompt_tokens'] + results[2]['prompt_tokens']} prompt tokens")
    assert report[5].startswith("estimated time: ") and not (tmp_path / "out").exists()


def test_checking_a_larger_file_takes_no_more_memory(millrace, tmp_path):
    peaks = []
    for count in (50_000, 300_000):
        (tmp_path / "in.csv").write_text("id,prompt\n" + "".join(f"{i:040},a\n" for i in range(count)))
        peaks.append(peak_bytes(millrace, "submit", tmp_path / "in.csv", "--dry-run"))
    assert peaks[1] < peaks[0] + 2**21
