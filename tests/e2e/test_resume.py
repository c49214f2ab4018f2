"""`millrace batch`, killed and run again."""

import io
import re
import subprocess

import fastavro
import pytest

from support.fleet import answers, as_lines, make_jobs, run, wait_for

JOBS = make_jobs(40, (1, 5))


@pytest.fixture
def command(millrace, tiny_model):
    return [millrace, "batch", "-m", tiny_model, "-t", "1"]


def journal_of(output):
    return output.with_name(f".{output.name}.resume")


def kill_after(command, output, jobs, n_results):
    """The input stays open, so the run cannot end first."""
    with subprocess.Popen([*command, "-", "-o", output], stdin=subprocess.PIPE, text=True) as batch:
        print(as_lines(jobs), end="", file=batch.stdin, flush=True)
        journal = journal_of(output)
        wait_for(lambda: journal.exists() and journal.read_bytes().count(b" result ") >= n_results)
        batch.kill()


def computed(done):
    return int(re.search(r"answered (\d+) jobs", done.stderr)[1])


def content(path):
    if path.suffix == ".avro":
        return [(record["id"], record["text"]) for record in fastavro.reader(io.BytesIO(path.read_bytes()))]
    return path.read_text() if path.suffix == ".csv" else answers(path.read_text())


@pytest.mark.parametrize("extension", ["jsonl", "csv", "avro"])
def test_only_what_is_missing_is_computed_wherever_the_files_were_cut(command, tmp_path, extension):
    jobs, output, clean = tmp_path / "in", tmp_path / f"out.{extension}", tmp_path / f"clean.{extension}"
    jobs.write_text(as_lines(JOBS))
    run(*command, jobs, "-o", clean)
    kill_after(command, output, JOBS[:30], 30)
    output.write_bytes(output.read_bytes()[:333])
    torn = journal_of(output).read_bytes()[:-2000]
    journal_of(output).write_bytes(torn)
    kept = torn[: torn.rindex(b"\n")].count(b" result ")
    assert computed(run(*command, jobs, "-o", output)) == len(JOBS) - kept < len(JOBS)
    assert content(output) == content(clean)

    finished = output.read_bytes()
    assert computed(run(*command, "-", "-o", output, stdin=as_lines(JOBS))) == 0
    assert output.read_bytes() == finished and journal_of(output).stat().st_size < 200


def test_results_behind_a_slow_row_and_failures_are_kept(command, tmp_path):
    jobs = [{"prompt": " abc", "max_tokens": 1500, "ignore_eos": True}, {"promt": "a"}, *JOBS]
    kill_after(command, tmp_path / "out", jobs, len(jobs) - 1)
    done = run(*command, "-", "-o", tmp_path / "out", stdin=as_lines(jobs), status=3)
    assert computed(done) <= 1 and "1 failed" in done.stderr
    assert [result["id"] for result in content(tmp_path / "out")] == ["1", "2", *(job["id"] for job in JOBS)]


def test_another_input_flag_or_model_is_refused_and_nothing_is_touched(command, tmp_path):
    output = tmp_path / "out"
    kill_after(command, output, JOBS[:5], 5)
    before = output.read_bytes(), journal_of(output).read_bytes()
    for jobs, flags, cause in [
        (JOBS[::-1], [], "another input"),
        (JOBS[:4], [], "another input"),
        (JOBS, ["--top-k", "3"], "other flags"),
        (JOBS, ["--ignore-model"], "other settings"),
        (JOBS, ["-ctk", "q8_0"], "another model"),
    ]:
        assert cause in run(*command, "-", "-o", output, *flags, stdin=as_lines(jobs), status=1).stderr
        assert (output.read_bytes(), journal_of(output).read_bytes()) == before
    assert computed(run(*command, "-", "-o", output, "--overwrite", stdin=as_lines(JOBS[5:8]))) == 3
    assert "--overwrite" in run(*command, "-", "-o", output, stdin=as_lines(JOBS[5:9]), status=1).stderr
    output.unlink()
    assert computed(run(*command, "-", "-o", output, stdin=as_lines(JOBS[:2]))) == len(content(output)) == 2
