"""A model over peers: the same bytes, through faults, and clear errors for whatever else connects."""

import contextlib
import json
import re
import socket
import ssl
import struct
import threading

import pytest
from confluent_kafka import Producer

import small_models
from support.certificates import Certificates
from support.fleet import METRIC, PATIENCE_SECONDS, RESULT, Fleet, answers, as_lines, make_jobs, run, wait_for
from support.peers import Peer, rpc
from test_architectures import convert, write

JOBS = [job | {"logprobs": True} for job in make_jobs(8, (1, 4, 12))]
GREETING = b"millrace" + struct.pack("<II", 1, 0)
CLAIM, INFO = 3, 4


@pytest.fixture
def start_peer(millrace, tmp_path, monkeypatch):
    monkeypatch.setenv("MILLRACE_CACHE", str(tmp_path / "cache"))
    peers = []

    def start(*flags, command=(millrace,)):
        peers.append(Peer(command, tmp_path / f"peer-{len(peers)}", flags))
        return peers[-1]

    yield start
    for peer in peers:
        peer.kill()
        print(peer.log())


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_text("0123456789abcdef" * 4 + "\n")
    return ["--rpc-key-file", tmp_path / "key"]


def batch(millrace, model, *flags, jobs=JOBS):
    return answers(run(millrace, "batch", "-", "-m", model, "-t", "1", *flags, stdin=as_lines(jobs)).stdout)


def generate(millrace, model, *flags, status=0):
    return run(millrace, "generate", "-m", model, "-p", " a", "-n", "3", "-t", "1", *flags, status=status)


@contextlib.contextmanager
def stand_in(talk):
    """A server of the test's own, in a peer's place, for one connection."""

    def serve():
        with server.accept()[0] as connection, contextlib.suppress(OSError):
            connection.recv(len(GREETING))
            talk(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield ["--rpc", f"127.0.0.1:{server.getsockname()[1]}"]
        thread.join()


def test_an_arm_peer_behind_this_worker_gives_the_same_bytes(
    millrace, millrace_aarch64, tiny_model, start_peer, key
):
    peers = [start_peer(*key, command=millrace_aarch64), start_peer(*key)]
    sharded = batch(millrace, tiny_model, *rpc(*peers), *key, "-ts", "1,2,1", jobs=JOBS[:3])
    assert sharded == batch(millrace, tiny_model, jobs=JOBS[:3])
    assert "holding layers 0 to 0" in peers[0].log()


@pytest.mark.parametrize("name", ["gemma3", "phi3-long-rope", "bert-mean"])
def test_each_architecture_gives_the_same_bytes_over_peers(millrace, tmp_path, start_peer, name):
    model = convert(millrace, write(tmp_path, name), "q8_0")
    text = small_models.TEXT
    job = (
        {"input": text[:70]}
        if name == "bert-mean"
        else {"prompt": text[:50], "max_tokens": 3, "logprobs": True}
    )
    flags = ["-c", str(small_models.LENGTH)]
    sharded = batch(millrace, model, *flags, *rpc(start_peer(), start_peer()), "-ts", "1,1", jobs=[job])
    assert sharded == batch(millrace, model, *flags, jobs=[job])


def test_perplexity_and_bench_run_over_peers(millrace, tiny_model, start_peer, tmp_path):
    (tmp_path / "text").write_text(" abc de" * 40)
    flags = [*rpc(start_peer()), "-ts", "1,1"]
    perplexity = [millrace, "perplexity", "-m", tiny_model, "-f", tmp_path / "text", "-c", "64"]
    assert run(*perplexity, *flags).stdout == run(*perplexity).stdout
    bench = ["-p", "0", "-n", "4", "-np", "3", "-r", "1", "-t", "1", "-o", "json"]
    [row] = json.loads(run(millrace, "bench", "-m", tiny_model, *bench, *flags).stdout)
    assert row["avg_ts"] > 0


def test_a_peer_is_sent_its_own_layers_once_and_again_only_what_was_damaged(millrace, tiny_model, start_peer):
    peer = start_peer("--disk", "1")
    flags = [*rpc(peer), "-ts", "1,1"]
    expected = generate(millrace, tiny_model, *flags).stdout
    kept = [file for file in (peer.cache / "peer-v1").iterdir() if len(file.name) == 64]
    assert peer.received() == sum(file.stat().st_size for file in kept) < tiny_model.stat().st_size / 10

    peer.restart()
    assert (generate(millrace, tiny_model, *flags).stdout, peer.received()) == (expected, 0)
    kept[0].write_bytes(bytes(kept[0].stat().st_size))
    peer.restart()
    assert (generate(millrace, tiny_model, *flags).stdout, peer.received()) == (
        expected,
        kept[0].stat().st_size,
    )

    old = peer.cache / "peer-v1" / ("0" * 64)
    old.write_bytes(bytes(900_000))
    generate(millrace, tiny_model, *rpc(peer), "-ts", "1,3")
    assert not old.exists()
    assert (
        "raise the peer's --disk" in generate(millrace, tiny_model, *rpc(peer), "-ts", "1", status=1).stderr
    )


def test_a_model_that_cannot_fit_is_refused_before_any_loading(millrace, tiny_model, start_peer):
    peer = start_peer("--memory", "1")
    refusal = generate(millrace, tiny_model, *rpc(peer), "--kv-tokens", str(1 << 28), status=1).stderr
    assert re.search(rf"does not fit: add a peer.*{peer.address} 0.00 GB", refusal)
    assert "holding" not in peer.log()


def test_peers_describes_each_and_says_what_is_wrong(millrace, start_peer, key, tmp_path):
    (tmp_path / "other").write_text("f" * 64)
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + key[1].read_bytes().strip() + b"\r\n\r\n")
    peers = [start_peer(*flags) for flags in (key, ["--rpc-key-file", tmp_path / "other"], [], [])]
    peers[3].kill()
    done = run(millrace, "peers", *rpc(*peers), "--rpc-key-file", tmp_path / "saved", "-o", "json", status=1)
    rows = json.loads(done.stdout)
    assert [row["state"] for row in rows] == ["ready", "mismatched", "mismatched", "unreachable"]
    assert rows[0]["version"] in run(millrace, "--version").stdout
    assert rows[0]["kernels"] in peers[0].log() and rows[0]["memory_gb"] > 0 < rows[0]["round_trip_ms"]
    for peer, reason in zip(peers[1:], ["its key is not", "it has no key", "cannot connect"], strict=True):
        assert f"{peer.address}: {reason}" in done.stderr
    peers[1].wait_to_log("its key is not this side's")
    assert "this side has none" in run(millrace, "peers", *rpc(peers[0]), status=1).stderr


def test_a_public_address_needs_a_key_and_a_key_must_be_long(millrace, tmp_path):
    assert "--insecure" in run(millrace, "peer", "--host", "0.0.0.0", status=2).stderr
    (tmp_path / "key").write_text("hunter2")
    refusal = run(millrace, "peer", "--rpc-key-file", tmp_path / "key", status=2).stderr
    assert "openssl rand" in refusal and "hunter2" not in refusal


def test_a_certificate_is_no_substitute_for_the_key(millrace, key, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(Certificates(tmp_path).server)

    def talk(connection):
        connection.sendall(b"millrace" + struct.pack("<II", 1, 1))
        context.wrap_socket(connection, server_side=True).close()

    with stand_in(talk) as flags:
        assert "its key is not" in run(millrace, "peers", *flags, *key, status=1).stderr


WRONG = {
    b"millrace" + struct.pack("<II", 2, 0): "version 2 of the protocol, and this program version 1",
    b"GET / HTTP/1.1\r\n": "does not speak millrace's protocol",
    GREETING + struct.pack("<II", INFO, 64) + bytes(10): "a frame was cut off after 10 of its 64 bytes",
    GREETING + b"\4\0\0": "a frame was cut off in its header",
    GREETING + struct.pack("<II", INFO, 1 << 31): "a frame of 2147483648 bytes, where 4096 is the most",
    GREETING + struct.pack("<II", 99, 0): "unknown type 99",
}


def say(connection, data):
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    with contextlib.suppress(ConnectionError):
        while connection.recv(4096):
            pass


def test_a_wrong_version_and_broken_frames_get_a_clear_error_on_either_side(millrace, start_peer):
    peer = start_peer()
    for data, reason in WRONG.items():
        with stand_in(lambda connection, data=data: say(connection, data)) as flags:
            assert reason in run(millrace, "peers", *flags, status=1).stderr
        with socket.create_connection(("127.0.0.1", peer.port)) as connection:
            say(connection, data)
        peer.wait_to_log(reason)


def test_stalled_clients_do_not_lock_out_the_worker(millrace, tiny_model, start_peer):
    peer = start_peer("--rpc-timeout", "1")
    with contextlib.ExitStack() as stack:
        for data in [b"", b"mill", GREETING] * 15 + [GREETING + struct.pack("<IIQ", CLAIM, 8, 7)]:
            stack.enter_context(socket.create_connection(("127.0.0.1", peer.port))).sendall(data)
        peer.wait_to_log("serving the client")
        done = generate(millrace, tiny_model, *rpc(peer), "-ts", "1,1")
    assert done.stdout == generate(millrace, tiny_model).stdout


class Stream:
    """Keeps a worker supplied with copies of a few jobs, so that a fault always meets some in flight."""

    POOL = tuple(job | {"seed": seed} for seed, job in enumerate(make_jobs(20, (1, 8, 30))))

    def __init__(self, fleet):
        fleet.create("jobs", 2)
        self._fleet, self._producer = fleet, Producer(fleet.settings)
        self.sent = self._seen = 0

    def send(self, count):
        for number in range(self.sent, self.sent + count):
            job = self.POOL[number % len(self.POOL)] | {"id": str(number)}
            self._producer.produce(self._fleet.topic("jobs"), json.dumps(job), partition=number % 2)
        self._producer.flush()
        self.sent += count

    def until(self, worker, text):
        """Until the worker logs that, after what was last awaited, and then answers a job."""

        def has_happened():
            log = worker.log()
            assert worker.process.poll() is None, log
            self.send(max(0, 80 + sum(map(int, re.findall(r"(\d+) jobs in [\d.]+ s", log))) - self.sent))
            return re.search(rf"{text}.*? [1-9]\d* jobs in [\d.]+ s", log[self._seen :], re.DOTALL)

        self._seen += wait_for(has_happened).end()

    def check_results(self, millrace, model):
        self._fleet.wait_until_done()
        alone = [(r["text"], r["fingerprint"]) for r in batch(millrace, model, jobs=self.POOL)]
        results = map(RESULT.decode, self._fleet.read("results"))
        assert sorted((int(r["id"]), r["text"], r["fingerprint"]) for r in results) == [
            (number, *alone[number % len(alone)]) for number in range(self.sent)
        ]


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path):
    with Fleet(millrace, tiny_model, kafka, tmp_path) as fleet:
        yield fleet


def test_killing_freezing_and_restarting_peers_leaves_one_result_a_job(
    millrace, tiny_model, fleet, start_peer
):
    stream, peers = Stream(fleet), [start_peer(), start_peer()]
    worker = fleet.start(
        *rpc(*peers), "-ts", "2,1,1", "-np", "8", "--rpc-timeout", "1", "--metrics-interval", "100"
    )
    stream.until(worker, "")
    peers[0].restart()
    stream.until(worker, "going on with")
    peers[1].freeze()
    stream.until(worker, "silent for 1 s.*going on with [01] of 2")
    peers[1].thaw()
    stream.until(worker, "is back.*going on with 2 of 2")
    peers[0].kill()
    stream.until(worker, "going on with [01] of 2")
    stream.check_results(millrace, tiny_model)
    worker.stop()

    stages = [m["stages"] for m in map(METRIC.decode, fleet.read("metrics")) if m["kind"] == "worker"]
    assert {tuple(stage["name"] for stage in each) for each in stages} == {
        (*(p.address for p in peers), "worker")
    }
    assert any([s["layers"] for s in each if 0 < s["busy_share"] <= 1] == [2, 1, 1] for each in stages)


def test_a_worker_that_cannot_go_on_says_why_and_leaves_its_jobs_to_another(
    millrace, tiny_model, fleet, start_peer
):
    stream, peer = Stream(fleet), start_peer()
    [row] = json.loads(run(millrace, "peers", *rpc(peer), "-o", "json").stdout)
    too_many = int(1.3e9 * row["memory_gb"] / 2048)  # for one machine; KV takes no memory until it is used
    flags = ["-ts", "1,1", "--kv-tokens", str(too_many), "--rpc-timeout", "1", "--rpc-patience", "1"]
    worker = fleet.start(*rpc(peer), *flags, "--metrics-interval", "100")
    stream.until(worker, "")
    peer.kill()
    stream.send(4)
    assert worker.process.wait(PATIENCE_SECONDS) == 1
    assert re.search(f"leaves its partitions.*gave up.*{peer.address}.*does not fit", worker.log(), re.DOTALL)
    fleet.start()
    stream.check_results(millrace, tiny_model)
