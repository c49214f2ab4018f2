"""The examples and the manual's code, with the real tools. `scripts/examples` runs this; CI does not."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from millrace import Model
from support.fleet import RESULT, Fleet, wait_for
from support.package import native_parts  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
REVIEWS = ROOT / "examples/reviews.csv"
SPARK = "4.3.0"
AIRFLOW = "3.3.2"
LABELS = {"The sentiment is positive.": "positive", "The sentiment is negative.": "negative"}
JOB = {
    "prompt_template": "What is the sentiment of this review? {{ review }}",
    "choices": list(LABELS),
}


def read_reviews():
    return pyarrow.csv.read_csv(REVIEWS, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)


def make_venv(folder, *requirements):
    """Returns the environment that activates it."""
    if not (folder / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    if requirements:
        subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-compile", *requirements], check=True)
    return os.environ | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}


def shell(script, environment, folder):
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        env=environment,
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0
    return done.stdout


def as_a_new_user(environment):
    return {k: v for k, v in environment.items() if k not in ("MILLRACE_BIN", "MILLRACE_LIB", "PYTHONPATH")}


@pytest.fixture
def fleet(millrace, smollm, kafka, tmp_path):
    with Fleet(millrace, smollm, kafka, tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def expected(native_parts, smollm):  # noqa: F811
    """The reviews' results, by their ids."""
    with Model(smollm) as model:
        return {result["id"]: result for result in model.run(read_reviews(), **JOB)}


# ---- pip, and the manual ----


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """An environment with the package installed from the checkout, and a folder like the checkout's root."""
    folder = tmp_path_factory.mktemp("user")
    environment = as_a_new_user(make_venv(folder / "venv"))
    [install] = [block for block in blocks("recipes.md", "sh") if "pip install" in block]
    shell(install, environment, ROOT)
    for name in ("examples", "lib"):
        (folder / name).symlink_to(ROOT / name)
    return environment, folder


def test_the_package_installs_from_a_git_url(tiny_model, tmp_path):
    environment = as_a_new_user(
        make_venv(tmp_path / "venv", f"git+file://{ROOT}#subdirectory=clients/python")
    )
    code = f"import millrace; print(millrace.Model('{tiny_model}').generate(' a', max_tokens=1))"
    assert "'finish_reason': 'length'" in shell(f'python -c "{code}"', environment, tmp_path)
    assert shell("millrace --version", environment, tmp_path).startswith("millrace ")
    assert list(tmp_path.glob("venv/lib/*/site-packages/millrace/py.typed"))


def test_the_manuals_recipes_print_what_it_shows(user):
    page = (ROOT / "docs/recipes.md").read_text()
    steps = re.findall(r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page, re.M | re.S)
    assert len(steps) > 6
    environment, folder = user
    for language, code, shown in steps[1:]:
        (folder / "step.py").write_text(code)
        assert shell(code if language == "sh" else "python step.py", environment, folder) == shown


def test_the_manuals_python_runs(user, fleet, kafka):
    environment, folder = user
    fleet.start()
    environment = environment | {"MILLRACE_TOPIC_PREFIX": fleet.prefix}
    (folder / "page.py").write_text("\n".join(blocks("python.md", "python")).replace("localhost:9092", kafka))
    assert "Paris" in shell("python page.py", environment, folder)


def test_the_manuals_c_program_runs(millrace, smollm, tmp_path):
    (tmp_path / "hello.c").write_text(*blocks("library.md", "c"))
    (tmp_path / "lib").symlink_to(ROOT / "lib")
    (tmp_path / "build").symlink_to(millrace.parent)
    assert "Paris" in shell(blocks("library.md", "sh")[-1], os.environ, tmp_path)


def test_a_polars_frame_is_rows(user):
    environment, folder = user
    code = (
        "import polars, millrace; "
        "frame = polars.DataFrame({'id': [1, 2], 'review': ['good', None]}); "
        "print(*millrace._jobs.encode_all(frame, {'input_template': '{{ review }}'}))"
    )
    printed = shell(f'pip install --quiet polars && python -c "{code}"', environment, folder)
    assert printed.split() == ["""b'{"id":"1","input":"good"}'""", """b'{"id":"2","input":""}'"""]


# ---- Spark ----


def spark_command(fleet, kafka):
    """The manual's, on this test's topics."""
    [command] = [block for block in blocks("spark.md", "sh") if "spark-submit" in block]
    assert f":{SPARK}" in command
    command = command.replace("localhost:9092", f"{kafka} --topic-prefix {fleet.prefix} --timeout 120")
    return command.replace(
        "spark-submit", "spark-submit --master 'local[1]' --conf spark.sql.shuffle.partitions=2"
    )


def test_spark_joins_each_row_to_its_committed_result(fleet, kafka, expected, tmp_path):
    environment = make_venv(ROOT / ".cache/examples/spark", f"pyspark=={SPARK}", "fastavro")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    rows = read_reviews().select(["id", "review"]).to_pylist()
    rows += [rows[0] | {"id": "twin"}, {"id": "null", "review": None}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "reviews.parquet")
    fleet.create("jobs", 4)
    fleet.create("results", 2)

    def labelled():
        by_id = {row["id"]: row for row in pq.read_table(tmp_path / "labelled").to_pylist()}
        assert pq.read_table(tmp_path / "labelled").num_rows == len(rows)
        assert by_id.pop("null")["error"]["code"] == "invalid_job"
        assert by_id.pop("twin")["probability"] == by_id[rows[0]["id"]]["probability"]
        return {name: (row["label"], row["probability"]) for name, row in by_id.items()}

    right = {
        name: (LABELS[result["text"]], max(result["scores"].values())) for name, result in expected.items()
    }
    command = ["bash", "-c", f"exec {spark_command(fleet, kafka)}"]
    with subprocess.Popen(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as spark:
        try:
            assert any(line.startswith(f"waiting for {len(rows) - 1} jobs") for line in spark.stdout)
            jobs = fleet.read("jobs")
            # What a worker that crashed leaves, and what a Spark task that is retried sends.
            wrong = RESULT.encode({"text": "aborted", "scores": {}})
            fleet.send([{"key": job.key(), "value": wrong} for job in jobs], commit=False, kind="results")
            fleet.send([{"key": job.key(), "value": job.value()} for job in jobs[:3]])
            worker = fleet.start()
            spark.communicate()
        finally:
            spark.kill()
    assert spark.returncode == 0
    assert labelled() == right

    # Run again with one row more, only that one is sent. Its result is JSON.
    worker.stop()
    fleet.start("--format", "json")
    rows.append({"id": "new", "review": "Wonderful."})
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "reviews.parquet")
    shell(spark_command(fleet, kafka), environment, tmp_path)
    again = labelled()
    assert again.pop("new")[0] in LABELS.values()
    assert again == right
    assert len(fleet.read("jobs")) == len(jobs) + 3 + 1


def test_a_worker_reads_the_bare_avro_of_spark(fleet, kafka, tmp_path):
    environment = make_venv(ROOT / ".cache/examples/spark", f"pyspark=={SPARK}", "fastavro")
    [schema], [code] = blocks("spark.md", "json"), blocks("spark.md", "python")
    (tmp_path / "row.avsc").write_text(schema)
    start = "from pyspark.sql import SparkSession\n"
    start += "table = SparkSession.builder.getOrCreate().sql(\"select 0L as id, 'Paris is in' as prompt\")\n"
    code = code.replace("localhost:9092", kafka).replace("millrace.jobs", fleet.topic("jobs"))
    (tmp_path / "send.py").write_text(start + code)
    fleet.create("jobs", 1)
    fleet.start("--job-schema", tmp_path / "row.avsc")
    shell(spark_command(fleet, kafka).split("examples/")[0] + "send.py", environment, tmp_path)
    [result] = map(RESULT.decode, wait_for(lambda: fleet.read("results")))
    assert (result["id"], result["error"]) == ("0", None)


# ---- Airflow ----


def test_airflow_runs_the_dag(fleet, kafka, expected, tmp_path):
    environment = make_venv(ROOT / ".cache/examples/airflow", f"apache-airflow=={AIRFLOW}", "tqdm")
    environment |= {"AIRFLOW_HOME": str(tmp_path / "airflow"), "MILLRACE_TOPIC_PREFIX": fleet.prefix}
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    fleet.start()
    [commands] = [block for block in blocks("python.md", "sh") if "airflow dags test" in block]
    shell(commands.replace("localhost:9092", kafka), environment, tmp_path)
    labels = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
    assert list(labels) == [
        {"id": name, "label": LABELS[result["text"]]} for name, result in expected.items()
    ]
