"""The Python package's Model, and libmillrace under it."""

import itertools
import logging
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from millrace import JobError, MillraceError, Model
from support.fleet import PATIENCE_SECONDS, answers, as_lines, make_jobs, run, wait_for
from support.package import comparable, native_parts  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
ENDLESS = {"max_tokens": 200_000, "ignore_eos": True}
NARROW = {"threads": 1, "parallel": 1, "ctx_size": 262_144}  # one endless job holds up all others


@pytest.fixture(scope="module")
def model(tiny_model):
    with Model(tiny_model, threads=2, parallel=4) as model:
        yield model


@pytest.fixture
def narrow(tiny_model):
    with Model(tiny_model, **NARROW) as model:
        yield model


def test_the_library_exports_its_header_and_nothing_else():
    declared = set(
        re.findall(r"^[a-z][\w ]+\*?\b(millrace_\w+)\(", (ROOT / "lib/millrace.h").read_text(), re.M)
    )
    symbols = run("nm", "--dynamic", "--defined-only", "--format=posix", os.environ["MILLRACE_LIB"]).stdout
    exported = {line.split()[0].split("@")[0] for line in symbols.splitlines()}
    assert exported == declared - {"millrace_logger"} | {"MILLRACE_1"}


def test_rows_get_the_results_of_the_command_line(model, millrace, tiny_model, monkeypatch):
    monkeypatch.setattr(model, "_rows_ahead", 7)
    jobs = make_jobs(30, (1, 4, 20))
    jobs += [
        {"prompt": " a\0b", "temperature": 1, "max_tokens": 3, "logprobs": True, "metadata": {"n": 2**70}}
    ]
    expected = answers(run(millrace, "batch", "-", "-m", tiny_model, stdin=as_lines(jobs)).stdout)
    assert comparable(model.run(jobs)) == expected


def test_a_bad_row_fails_alone(model, caplog):
    rows = [" a", None, "\ud800", {"prompt": " a", "temperature": float("inf")}, "x" * 10**6, " a"]
    codes = [result["error"] and result["error"]["code"] for result in model.run(rows, max_tokens=1)]
    assert codes == [None, "invalid_job", "invalid_job", "invalid_job", "too_long", None]
    assert "4 of the rows failed, and have `error` set. The first is '2'" in caplog.text


def test_a_template_makes_the_jobs_that_it_does_on_the_command_line(model, millrace, tiny_model):
    rows = [
        {"ID": 7, "Review Text": "<s>é", "tags": ["a"], "ok": True},
        {"ID": 8, "Review Text": None, "tags": 1.5, "ok": ""},
    ]
    template = '{{ review_text }} {{ row["tags"] }} {{ ok }}'
    flags = ["--prompt-template", template, "--system", "Hi", "--temp", "1", "-n", "9", "-m", tiny_model]
    expected = answers(run(millrace, "batch", "-", *flags, stdin=as_lines(rows)).stdout)
    results = model.run(rows, prompt_template=template, system="Hi", temperature=1, max_tokens=9)
    assert comparable(results) == expected


def test_a_call_for_one_job_raises_its_error(model):
    for call in (lambda: model.generate(" a", top_p=2), lambda: list(model.stream_chat("a", top_p=2))):
        with pytest.raises(JobError, match=r"invalid_job: .*top_p") as raised:
            call()
    assert pickle.loads(pickle.dumps(raised.value)).code == "invalid_job"


def test_a_stream_adds_up_to_the_answer(model):
    options = {"system": "Be brief.", "temperature": 1, "max_tokens": 30}
    stream = model.stream_chat("Hello", **options)
    text = "".join(stream)
    assert text
    assert (
        text
        == stream.result()["text"]
        == model.chat([{"role": "user", "content": "Hello"}], **options)["text"]
    )


def test_threads_that_share_a_model_get_their_own_answers(model):
    prompts = [job["prompt"] for job in make_jobs(24)]
    with ThreadPoolExecutor(8) as pool:
        texts = list(
            pool.map(lambda prompt: "".join(model.stream(prompt, max_tokens=5, temperature=1)), prompts)
        )
    assert texts == [result["text"] for result in model.run(prompts, max_tokens=5, temperature=1)]


def test_texts_get_embeddings(tiny_model):
    with Model(tiny_model, pooling="mean", ctx_size=32) as model:
        first, second, again = model.embed([" a", " b", " a"])
        assert first == again != second
        assert sum(value * value for value in first) == pytest.approx(1)
        with pytest.raises(JobError, match="too_long"):
            model.embed([" a" * 40])
        assert len(model.embed([" a" * 40], truncate=True)) == 1


def test_a_dropped_stream_frees_its_job(narrow):
    for _ in narrow.stream(" a", **ENDLESS):
        break
    assert narrow.generate(" a", max_tokens=1)["finish_reason"] == "length"


def test_an_endless_iterable_is_read_as_needed_and_dropping_the_results_frees_its_jobs(narrow):
    rows = itertools.chain([{"prompt": " a", "max_tokens": 1}], itertools.repeat({"prompt": " a", **ENDLESS}))
    assert next(narrow.map(rows))["id"] == "1"
    assert narrow.generate(" a", max_tokens=1)["finish_reason"] == "length"


def test_closing_wakes_a_thread_that_waits(narrow):
    first, second = (narrow.stream(" a", **ENDLESS) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(stream.result) for stream in (first, second)]
        second.close()
        assert "the stream was closed" in str(waits[1].exception())
        narrow.close()
        assert waits[0].exception().code == "cancelled"
    with pytest.raises(MillraceError, match="the model is closed"):
        narrow.generate(" a")


def test_a_model_that_is_dropped_ends_its_threads_once_its_streams_are_done(tiny_model):
    def count():
        return len(os.listdir("/proc/self/task"))

    stream = Model(tiny_model, threads=8).stream(" a", max_tokens=2, ignore_eos=True)
    with_model = count()
    assert stream.result()["completion_tokens"] == 2
    del stream
    wait_for(lambda: count() <= with_model - 8)


def test_the_library_prints_nothing_and_logs_through_python(tiny_model, capfd, caplog):
    with caplog.at_level(logging.INFO, "millrace"):
        Model(tiny_model, progress=False, **NARROW).close()
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]
    assert capfd.readouterr() == ("", "")
    with pytest.raises(MillraceError, match="did you mean ctx-size"):
        Model(tiny_model, ctx_sise=1)


def start_python(script):
    prelude = "import millrace, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    return subprocess.Popen([sys.executable, "-uc", prelude + script], stdout=subprocess.PIPE, text=True)


def test_ctrl_c_ends_a_wait_and_frees_its_jobs(tiny_model):
    script = f"""
import threading, os
model = millrace.Model({str(tiny_model)!r}, **{NARROW})
kept = []
stream, run = lambda p, **o: list(model.stream(p, **o)), lambda p, **o: model.run([p] * 3, **o)
for call in (model.generate, stream, run):
    try:
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        call(" a", **{ENDLESS})
    except KeyboardInterrupt as error:
        kept.append(error)  # as a notebook does
    print(model.generate(" a", max_tokens=1)["finish_reason"])
unfinished = model.stream(" a", **{ENDLESS})
"""
    process = start_python(script)
    assert process.communicate(timeout=PATIENCE_SECONDS)[0].split() == ["length"] * 3
    assert process.returncode == 0


def test_ctrl_c_ends_a_download():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE_SECONDS)
        process = start_python(f"millrace.Model('http://127.0.0.1:{silent.getsockname()[1]}/model.gguf')")
        with silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == -signal.SIGINT


def test_the_child_of_a_fork_gets_an_error_and_not_a_hang(tiny_model):
    script = f"""
import os
model = millrace.Model({str(tiny_model)!r})
if os.fork():
    print(os.wait()[1], model.generate(" a", max_tokens=1)["finish_reason"])
else:
    try:
        model.generate(" a")
    except millrace.MillraceError as error:
        print(error)
"""
    child, parent = start_python(script).communicate(timeout=PATIENCE_SECONDS)[0].splitlines()
    assert "load it in the process that uses it" in child
    assert parent == "0 length"
