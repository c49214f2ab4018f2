"""An Airflow 3 DAG that labels a CSV file of reviews on a fleet, and holds no worker slot while it waits.

MILLRACE_BROKERS names the cluster. Each task may be retried: docs/python.md says how to try it.
"""

import csv
import hashlib
import json
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import Param, dag, task

import millrace

# A small model does best with choices that are worded as its reply would be.
LABELS = {"The sentiment is positive.": "positive", "The sentiment is negative.": "negative"}


@task
def submit(params: dict[str, Any], run_id: str) -> str:
    """The batch is named after the run, so a retry adds only the rows that are missing."""
    name = f"label-reviews-{hashlib.sha256(run_id.encode()).hexdigest()[:16]}"
    with open(params["input"], encoding="utf-8-sig", newline="") as file:
        batch = millrace.Fleet().submit(
            csv.DictReader(file),
            name=name,
            prompt_template="What is the sentiment of this review? {{ review }}",
            choices=list(LABELS),
        )
    return batch.name


@task.sensor(mode="reschedule", poke_interval=30, timeout=24 * 3600)
def wait(name: str) -> bool:
    return millrace.Fleet().batch(name).is_done()


@task
def collect(name: str, params: dict[str, Any]) -> None:
    batch = millrace.Fleet().batch(name)
    status = batch.status()
    if unanswered := status["submitted"] - status["answered"]:
        raise RuntimeError(f"{unanswered} rows have no answer: `millrace results {name}` says why")
    partial = Path(f"{params['output']}.partial")
    with partial.open("w") as file:
        for result in batch.results(progress=False):
            print(json.dumps({"id": result["id"], "label": LABELS[str(result["text"])]}), file=file)
    partial.replace(params["output"])


@dag(
    schedule=None,
    params={"input": Param(type="string"), "output": Param(type="string")},
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},
)
def label_reviews() -> None:
    name = submit()
    wait(name) >> collect(name)


label_reviews()
