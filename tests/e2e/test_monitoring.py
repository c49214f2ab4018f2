"""A real worker's probes, metrics, log and HTTP routes, and the rules and the dashboard that read them."""

import json
import math
import re
import signal
from pathlib import Path

import pytest

from support import prometheus
from support.fleet import RESULT, Fleet, make_jobs, run, wait_for
from support.peers import Peer, rpc
from support.server import Server
from support.watching import Ports, call, send

MANUAL = (Path(__file__).resolve().parents[2] / "docs/monitoring.md").read_text()
WELL = {"/live": 200, "/ready": 200, "/health": 200}
NOT_READY = {"/live": 200, "/ready": 503, "/health": 503}


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path, monkeypatch):
    monkeypatch.setenv("MILLRACE_CACHE", str(tmp_path / "cache"))
    with Fleet(millrace, tiny_model, kafka, tmp_path) as fleet:
        fleet.create("jobs", 2)
        yield fleet


@pytest.fixture
def peer(millrace, tmp_path):
    peer = Peer([millrace], tmp_path / "peer", [])
    yield peer
    peer.kill()


@pytest.fixture(scope="module")
def programs():
    return prometheus.programs() or pytest.skip("Prometheus cannot be downloaded with apt-get")


def send_jobs(fleet, jobs):
    values = (job if isinstance(job, str) else json.dumps(job) for job in jobs)
    fleet.send({"value": value, "partition": i % 2} for i, value in enumerate(values))


def test_each_alert_fires_for_its_case_and_no_other(programs):
    folder = prometheus.DEPLOY / "prometheus"
    run(programs / "promtool", "check", "config", "prometheus.yml", cwd=folder)
    run(programs / "promtool", "test", "rules", "alerts_test.yml", cwd=folder)
    for alert in re.findall(r"alert: (\w+)", (folder / "alerts.yml").read_text()):
        assert alert in (folder / "alerts_test.yml").read_text() and alert in MANUAL


def test_prometheus_has_data_for_every_query_of_the_dashboard_and_the_alerts(fleet, peer, programs, tmp_path):
    ports = Ports()
    with prometheus.Prometheus(programs, ports.monitor, tmp_path) as server:
        peer.freeze()  # which keeps the model loading
        fleet.start(*ports.flags, *rpc(peer), "--tensor-split", "1,1", "--rpc-timeout", "60")
        wait_for(lambda: ports.probes() == NOT_READY)
        assert ports.complete(" abc")[0] == 503
        peer.thaw()
        wait_for(lambda: ports.probes() == WELL)
        assert ports.complete(" abc")[0] == 200
        wait_for(lambda: server.values("millrace_ready") == [1])

        # The first loops, so that speculation has something to guess. The second's prompt is in the cache.
        looping = {"prompt": " abc def" * 40, "max_tokens": 24, "logit_bias": {"300": 100}}
        send_jobs(fleet, [looping, looping, *make_jobs(6, (4, 8)), "{not JSON"])
        fleet.wait_until_done()
        assert ports.complete(" def", ignore_eos=True)[0] == 200
        wait_for(lambda: server.values("sum(millrace_jobs_total) + sum(millrace_dead_letters_total)") == [12])

        queries = prometheus.dashboard_queries() + server.alert_queries()
        assert len(queries) > 50
        assert [query for query in queries if not any(map(math.isfinite, server.values(query)))] == []

    page, metrics = call(ports.monitor, "/metrics")[1], ports.metrics()
    run(programs / "promtool", "check", "metrics", stdin=page)
    assert set(re.findall(r"# TYPE millrace_(\w+)", page)) == set(
        re.findall(r"`(\w+)(?:\{.*?\})?`", metric_column())
    )
    results = [result for result in map(RESULT.decode, fleet.read("results")) if not result["error"]]
    assert (ports.jobs(), ports.jobs(outcome="invalid_job"), ports.jobs("http")) == (8, 1, 2)
    assert metrics["generated_tokens_total"] == sum(result["completion_tokens"] for result in results) + 8
    assert metrics["cached_tokens_total"] == sum(result["cached_tokens"] for result in results) > 0
    seconds = sum(result["timings"]["total_ms"] for result in results) / 1000
    assert metrics['job_duration_seconds_sum{origin="queue"}'] == pytest.approx(seconds, abs=1e-4)
    settled = {"lag_jobs": 0, "partitions": 2, "running_jobs": 0}  # gauges, which are refreshed on a timer
    wait_for(lambda: settled.items() <= ports.metrics().items())


def metric_column():
    section = MANUAL[MANUAL.index("## Metrics") : MANUAL.index("## Alerts")]
    return " ".join(line.split("|")[1] for line in section.splitlines() if line.startswith("|"))


def test_liveness_fails_while_the_engine_is_stuck_and_not_while_it_idles_or_awaits_a_lost_peer(fleet, peer):
    ports = Ports()
    flags = [*rpc(peer), "--tensor-split", "1,1", "--rpc-timeout", "60", "--stall-timeout", "1"]
    worker = fleet.start(*ports.flags, *flags)
    wait_for(ports.is_ready)
    peer.freeze()
    assert ports.probes() == WELL
    send_jobs(fleet, make_jobs(3, (4,)))
    wait_for(lambda: ports.probes() == {"/live": 503, "/ready": 200, "/health": 503})
    metrics = ports.metrics()
    assert metrics["live"] == 0 and metrics["engine_stalled_seconds"] >= 1
    wait_for(lambda: ports.metrics()["lag_jobs"] >= 3)
    assert "--stall-timeout" in worker.log()

    peer.kill()
    worker.wait_to_log("will be computed again")
    wait_for(lambda: ports.probes() == WELL)
    assert ports.metrics()["engine_stalled_seconds"] == 0 and ports.jobs() == 0
    peer.start()
    wait_for(lambda: ports.jobs() == 3)


def test_a_request_goes_ahead_of_a_backlog_and_sigterm_drains_both(fleet):
    ports, key = Ports(), {"Authorization": "Bearer open-sesame"}
    send_jobs(fleet, make_jobs(1000, (1000,)))  # more than any CPU answers meanwhile
    worker = fleet.start(*ports.flags, "--parallel", "2", "--api-key", "open-sesame")
    wait_for(lambda: ports.metrics().get("running_jobs") == 16)
    request = {"prompt": " abc", "max_tokens": 4, "temperature": 0, "ignore_eos": True}
    assert call(ports.api, "/v1/completions", request)[0] == 401
    assert call(ports.monitor, "/v1/completions", request, key)[0] == 404

    before = ports.metrics()["generated_tokens_total"]
    assert call(ports.api, "/v1/completions", request, key)[0] == 200
    long = send(ports.api, "/v1/completions", request | {"max_tokens": 1000, "stream": True}, key)
    stream = long.getresponse()
    assert stream.readline().startswith(b"data:")
    metrics = ports.metrics()  # had they taken their turn, each would have waited for 14 jobs
    assert metrics["generated_tokens_total"] - before < 14 * 1000 and metrics["lag_jobs"] > 500
    worker.process.send_signal(signal.SIGTERM)
    wait_for(lambda: ports.probes() == NOT_READY)
    assert call(ports.api, "/v1/completions", request, key)[0] == 503
    assert stream.read().strip().endswith(b"data: [DONE]")
    long.close()
    assert worker.process.wait(60) == 0

    fleet.wait_for_markers("results")
    results = list(map(RESULT.decode, fleet.read("results")))
    assert 16 <= len(results) < 1000 and not any(result["error"] for result in results)


def test_a_port_that_is_taken_is_named_before_anything_else_is_tried(fleet, tiny_model, kafka):
    done = fleet.run("work", "-m", tiny_model, "--metrics-port", kafka.rpartition(":")[2], status=1)
    assert "--metrics-port" in done.stderr and "loaded" not in done.stderr


MARK = "zqxjkv"
MARKED_FAILURES = [
    f'{{"prompt": "a", {MARK}}}',
    {"prompt": "a", MARK: 1},
    {"messages": [{"role": MARK, "content": [{"type": MARK}]}]},
    {"prompt": MARK, "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": MARK}}}},
    {"prompt": f" {MARK}" * 3000},
    {"prompt": MARK, "max_tokens": 1, "model": MARK},
]


@pytest.fixture
def json_logs(monkeypatch):
    monkeypatch.setenv("MILLRACE_LOG_FORMAT", "json")
    monkeypatch.setenv("MILLRACE_LOG_LEVEL", "debug")


def send_marked_requests(address):
    paths = ["/v1/completions", "/v1/chat/completions", "/tokenize", f"/v1/models/{MARK}", f"/{MARK}?{MARK}"]
    replies = [call(address, path, body, {"User-Agent": MARK}) for path in paths for body in MARKED_FAILURES]
    assert {200, 400, 404} <= {status for status, _ in replies} and any(MARK in text for _, text in replies)
    assert MARK not in call(address, "/metrics")[1]


def check_log(log):
    assert log and MARK not in log
    assert all(list(json.loads(line)) == ["time", "level", "message"] for line in log.splitlines())


def test_the_json_logs_of_a_worker_and_its_peer_hold_nothing_of_any_job(json_logs, fleet, peer):
    ports = Ports()
    worker = fleet.start(*ports.flags, *rpc(peer), "--tensor-split", "1,1", "--max-error-rate", "0.065")
    wait_for(ports.is_ready)
    good = {"id": MARK, "prompt": MARK, "max_tokens": 2, "stop": [MARK], "metadata": {MARK: MARK}}
    values = [job if isinstance(job, str) else json.dumps(job) for job in [good, *MARKED_FAILURES]]
    fleet.send({"value": value, "key": MARK, "headers": {MARK: MARK}} for value in values)
    wait_for(lambda: ports.metrics()["dead_letters_total"] == 6)
    send_marked_requests(ports.api)

    send_jobs(fleet, MARKED_FAILURES[-1:])  # one too many, and its message quotes it
    assert worker.process.wait(60) == 1
    check_log(worker.log())
    check_log(peer.log())
    last = json.loads(worker.log().splitlines()[-1])
    assert last["level"] == "error" and "wrong_model" in last["message"]


def test_the_json_log_of_serve_holds_nothing_of_any_request(millrace, tiny_model, tmp_path):
    flags = ["--log-format", "json", "--log-level", "debug"]
    with Server(millrace, tmp_path, "-m", tiny_model, *flags) as server:
        send_marked_requests(f"127.0.0.1:{server.port}")
    check_log(server.log())
