"""The Python package's Fleet, and the Parquet example, on real Kafka."""

import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from millrace import Fleet, MillraceError, Model, Status
from support import fleet as support
from support.package import comparable, native_parts  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def workers(millrace, tiny_model, kafka, tmp_path_factory):
    with support.Fleet(millrace, tiny_model, kafka, tmp_path_factory.mktemp("workers")) as workers:
        workers.start()
        yield workers


@pytest.fixture
def fleet(workers, kafka):
    return Fleet([kafka], topic_prefix=workers.prefix, partitions=4)


def test_a_data_frame_gets_the_results_of_a_model_here_in_order(fleet, tiny_model, monkeypatch, caplog):
    monkeypatch.setenv("MILLRACE_UNORDERED", "true")
    monkeypatch.setenv("MILLRACE_MAX_TOKENS", "1")
    frame = pd.DataFrame(support.make_jobs(30, (1, 4, 30)))
    frame.loc[3, "top_p"] = 2
    results = comparable(fleet.run(frame, name="frame"))
    assert [result["id"] for result in results] == list(frame["id"])
    assert results.pop(3)["error"]["code"] == "invalid_job"
    assert caplog.text.count("top_p") == 1
    with Model(tiny_model) as model:
        assert results == comparable(model.run(frame.drop(3)))

    status = fleet.submit(frame, name="frame").status()
    assert (status["state"], status["submitted"], status["failed"]) == ("complete", 30, 1)
    assert set(status) >= set(Status.__annotations__)
    with pytest.raises(MillraceError, match="already has 30 jobs from another input"):
        fleet.submit(["other"], name="frame")

    batch = fleet.batch("frame")
    batch.redrive()
    assert batch.wait()["redriven"] == 1


def test_an_iterable_that_raises_or_a_bad_option_submits_nothing(fleet):
    def rows():
        yield " a"
        raise OSError("the source broke")

    with pytest.raises(OSError, match="the source broke"):
        fleet.submit(rows(), name="broken")
    with pytest.raises(ValueError, match="fail each row: temperature is -1"):
        fleet.submit([" a"], name="broken", temperature=-1)
    assert fleet.run([], name="broken") == []


def test_a_wait_can_time_out_and_a_batch_be_cancelled(fleet):
    batch = fleet.submit([" a"] * 200, max_tokens=4000, ignore_eos=True)
    with pytest.raises(TimeoutError, match=f"{batch.name} has .* of 200 rows pending"):
        batch.wait(timeout=0.5)
    assert not batch.is_done()
    batch.cancel()
    assert list(batch.results())[-1]["error"]["code"] == "cancelled"


def test_settings_reach_the_kafka_client(kafka):
    with pytest.raises(MillraceError, match=r"no\.such\.setting"):
        Fleet(kafka, settings={"no.such.setting": True}).batch("any").status()
    with pytest.raises(TypeError, match="did you mean 'topic_prefix'"):
        Fleet(kafka, topic_prefx="a")


def test_the_parquet_example_adds_the_same_columns_here_and_on_a_fleet(
    workers, kafka, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("MILLRACE_TOPIC_PREFIX", workers.prefix)
    table = pa.table({"key": range(4), "review": ["good", None, " a" * 9000, "bad"]})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=3)
    for name, where in {"here": ["-m", tiny_model], "fleet": ["--brokers", kafka]}.items():
        support.run(
            sys.executable,
            ROOT / "examples/parquet_files.py",
            tmp_path / "in.parquet",
            tmp_path / name,
            *where,
        )
    here, there = (pq.read_table(tmp_path / name) for name in ("here", "fleet"))
    assert here.select(["key", "review"]) == table
    assert here.drop_columns("error") == there.drop_columns("error")
    assert (
        here["label"].is_null().to_pylist()
        == here["error"].is_valid().to_pylist()
        == [False, False, True, False]
    )
