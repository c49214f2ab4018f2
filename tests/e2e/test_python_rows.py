"""The Python package's own work: rows into jobs, and types that agree with the records."""

import csv
import io
import json
import re
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import pytest

import millrace
from millrace import _jobs

ROOT = Path(__file__).resolve().parents[2]
COLUMNS = {"ID": [7, 8, 9], "Review Text": ["good", None, "{{ ID }} 東京\r\n"], "stars": [4.5, None, 1.0]}


def jobs(rows, **options):
    return [json.loads(line) for line in _jobs.encode_all(rows, options)]


def contents(rows, template):
    return [job["messages"][-1]["content"] for job in jobs(rows, prompt_template=template)]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS, index=[5, 5, 0]),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"Review Text": "category"}),
        pd.DataFrame(COLUMNS).to_dict("records"),
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        pa.table(COLUMNS).to_pylist(),
    ],
    ids=["pandas", "nullable", "category", "records", "table", "batch", "dicts"],
)
def test_each_kind_of_table_gives_the_same_jobs(table, monkeypatch):
    monkeypatch.setattr(millrace._tables, "CHUNK_ROWS", 2)
    made = jobs(table, prompt_template="{{review_text}}|{{ stars }}", system="Be brief.", max_tokens=2)
    system = {"role": "system", "content": "Be brief."}
    assert made == [
        {"id": name, "messages": [system, {"role": "user", "content": text}], "max_tokens": 2}
        for name, text in [("7", "good|4.5"), ("8", "|"), ("9", "{{ ID }} 東京\r\n|1.0")]
    ]


@pytest.mark.parametrize("kind", [list, iter, pd.Series, pa.array, lambda texts: pa.chunked_array([texts])])
def test_a_column_of_strings_is_rows_of_text(kind):
    assert jobs(kind(["a", None]), input_template="q: {{ text }}") == [{"input": "q: a"}, {"input": "q: "}]
    assert jobs(kind(["a", None])) == [{"prompt": "a"}, {}]


def test_cells_become_text():
    cells = [True, 2**70, np.int64(3), Decimal("1.10"), date(2030, 1, 31), ["é", 1], np.array([1, 2])]
    expected = ["True", str(2**70), "3", "1.10", "2030-01-31", "['é', 1]", "[1, 2]"]
    assert contents([{"cell": cell} for cell in cells], "{{ cell }}") == expected
    assert contents([{"cell": b"\x01"}], lambda row: row["cell"].hex()) == ["01"]


def test_each_kind_of_missing_value_is_empty_text():
    missing = [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT]
    assert contents(missing, "<{{ text }}>") == ["<>"] * len(missing)
    assert jobs([{"prompt": "a", "seed": value} for value in missing]) == [{"prompt": "a"}] * len(missing)


def test_a_blank_leaves_a_column_of_integers_as_it_was_typed():
    frame = pd.read_csv(io.StringIO("id,stars,weight\n17,5,2.0\n,,1.0\n"))
    assert jobs(frame, input_template="{{ stars }}/{{ weight }}") == [
        {"id": "17", "input": "5/2.0"},
        {"id": "", "input": "/1.0"},
    ]


def test_columns_may_have_any_name():
    row = {"कल": "1", "काल": "2", "Gro\u0308\u00dfe": "3", "Price (net)": "4"}
    assert contents([row], """{{ काल }}{{ größe }}{{ row["Price (net)"] }}{{ row['कल'] }}""") == ["2341"]


def test_a_jobs_own_field_wins_over_a_default():
    frame = pd.DataFrame({"prompt": ["a", "b"], "max_tokens": [3, None]})
    assert [job["max_tokens"] for job in jobs(frame, max_tokens=9)] == [3, 9]
    own = {"prompt": "a", "choices": ["x"], "max_completion_tokens": 1}
    assert jobs([own], json_schema={}, max_tokens=9, stop="x") == [own]
    [job] = jobs(["a"], deadline=datetime(2030, 1, 31, tzinfo=timezone.utc))
    assert job["deadline"] == "2030-01-31T00:00:00+00:00"


def test_a_pydantic_class_stands_for_its_schema():
    class City(pydantic.BaseModel):
        name: str

    [job] = jobs(["a"], json_schema=City)
    assert job["response_format"]["json_schema"]["schema"] == City.model_json_schema()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("reviews.csv", {}, "not one str"),
        ({"prompt": "a"}, {}, "not one dict"),
        ([1], {}, "must be a dict or a string"),
        (["a"], {"max_token": 1}, "did you mean 'max_tokens'"),
        (["a"], {"system": "Be brief."}, "needs a prompt_template"),
        (["a"], {"prompt_template": "{text}"}, "the same for every row"),
        (["a"], {"prompt_template": "{{ text | upper }}"}, "give a function"),
        (["a"], {"prompt_template": "{{ review }}"}, "no column 'review', only ['text']"),
        (["a"], {"input_template": "{{ text }}", "id_column": "key"}, "no column 'key'"),
        ([{"Ab": 1, "aB": 2}], {"prompt_template": "{{ ab }}"}, "could be any of"),
        ([{"a": b"x"}], {"prompt_template": "{{ a }}"}, "convert it to text"),
        (csv.DictReader(["text", "good, but slow"]), {"input_template": "{{ text }}"}, "more cells than"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "2 columns are named 'a'"),
    ],
)
def test_a_mistake_is_named(rows, options, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        jobs(rows, **options)


@pytest.mark.parametrize(("name", "typed"), [("job", millrace.Job), ("result", millrace.Result)])
def test_the_types_have_each_field_of_the_records(name, typed):
    fields = {field["name"] for field in json.loads((ROOT / f"schemas/{name}.avsc").read_text())["fields"]}
    assert fields - set(typed.__annotations__) == {"metadata_json_keys"}


def test_the_package_names_the_projects_version_and_libraries():
    project = (ROOT / "clients/python/pyproject.toml").read_text()
    assert re.search(r'^version = "(.*)"', project, re.M)[1] in (ROOT / "CMakeLists.txt").read_text()
    libraries = re.search(r"^library_packages=\((.*?)\)", (ROOT / "scripts/lib.sh").read_text(), re.M | re.S)
    for text in (project, (ROOT / "docs/python.md").read_text()):
        assert [name for name in libraries[1].split() if name not in text] == []
