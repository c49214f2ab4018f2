"""Apache Kafka 4 as one or more KRaft nodes on loopback, from its jars on Maven Central.

As a program (scripts/kafka), it runs a broker until it is interrupted, or for as long as a command runs.
"""

import argparse
import base64
import contextlib
import dataclasses
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(__file__).resolve().parents[3] / ".cache"
START_SECONDS = 180

# Quick to start rather than quick to run, and killed if we are.
JAVA = ["setpriv", "--pdeathsig", "KILL", "java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]

# Short waits let a test see a rebalance, a dead worker's abort or a dead broker's successor in seconds.
SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "log.dirs": "data",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": "8388608",
}


@dataclasses.dataclass
class Options:
    settings: Mapping[str, str] = dataclasses.field(default_factory=dict)  # over SETTINGS
    # More listeners than PLAINTEXT, each with its security protocol: {"SCRAM": "SASL_PLAINTEXT"}.
    listeners: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # From a listener's name and port to the port that clients are told, such as a proxy's.
    advertise: Callable[[str, int], int] = lambda _, port: port
    format_arguments: Sequence[str] = ()  # such as --add-scram
    java_options: Sequence[str] = ()


def jars() -> Path:
    """The folder of the broker's jars, which the first call downloads."""
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        print("downloading Kafka's jars", file=sys.stderr)
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as partial:
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
            command = ["mvn", "-q", "-B", "-f", str(POM), goal, f"-DoutputDirectory={partial}/jars"]
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
            with contextlib.suppress(OSError):  # another run was quicker
                Path(partial, "jars").rename(folder)
    return folder


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def node_settings(ports: dict[str, int], voters: list[int], options: Options) -> dict[str, str]:
    """`ports` are one node's, by listener, and `voters` the controller ports of all."""
    protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **options.listeners}
    told = {name: options.advertise(name, port) for name, port in ports.items() if name != "CONTROLLER"}
    replicas = min(len(voters), 3)
    own = {
        "node.id": voters.index(ports["CONTROLLER"]) + 1,
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "advertised.listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in told.items()),
        "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
        "controller.quorum.voters": ",".join(f"{i}@127.0.0.1:{port}" for i, port in enumerate(voters, 1)),
        "default.replication.factor": replicas,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "min.insync.replicas": replicas // 2 + 1,
        "transaction.state.log.min.isr": replicas // 2 + 1,
    }
    return SETTINGS | {name: str(value) for name, value in own.items()} | dict(options.settings)


class Broker:
    """Keeps its data and its log in `folder`. It can be stopped, and started again at the same address."""

    def __init__(self, folder: Path, settings: dict[str, str], java_options: Sequence[str]) -> None:
        # By listener, as clients are told.
        self.addresses = dict(each.split("://") for each in settings["advertised.listeners"].split(","))
        self.address = self.addresses["PLAINTEXT"]
        self.log = folder / "kafka.log"
        self._folder = folder
        self._java = [*JAVA, *java_options, "-cp", f"{jars()}/*"]
        self._process: subprocess.Popen[bytes] | None = None
        folder.mkdir()
        (folder / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))

    def _launch(self, *arguments: str) -> "subprocess.Popen[bytes]":
        with self.log.open("wb") as log:
            command = [*self._java, *arguments, "server.properties"]
            return subprocess.Popen(
                command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"Kafka {what}. Its log ends:\n{self.log.read_text(errors='replace')[-4000:]}")

    def format(self, *arguments: str) -> None:
        if self._launch("kafka.tools.StorageTool", "format", *arguments, "--config").wait():
            raise self._failure("could not format its storage")

    def launch(self) -> None:
        """Starts it without waiting: no node of several is ready until most have started."""
        self._process = self._launch("kafka.Kafka")

    def is_ready(self) -> bool:
        if not self._process or self._process.poll() is not None:
            raise self._failure("is not running")
        return b"Kafka Server started" in self.log.read_bytes()

    def wait(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.is_ready():
            if time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.1)

    def start(self) -> None:
        self.launch()
        self.wait()

    def stop(self) -> None:
        """Kills it, as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()


@contextlib.contextmanager
def cluster(nodes: int, port: int = 0, **choices: Any) -> Iterator[list[Broker]]:
    """Started brokers with no topics, whose data goes when they do. `choices` are those of Options."""
    options = Options(**choices)
    names = ["PLAINTEXT", "CONTROLLER", *options.listeners]
    spare = iter(free_ports(nodes * len(names)))
    ports = [{name: next(spare) for name in names} for _ in range(nodes)]
    ports[0]["PLAINTEXT"] = port or ports[0]["PLAINTEXT"]
    voters = [own["CONTROLLER"] for own in ports]
    cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    with tempfile.TemporaryDirectory(prefix="millrace-kafka-") as folder, contextlib.ExitStack() as stack:
        brokers = [
            Broker(Path(folder, str(i)), node_settings(own, voters, options), options.java_options)
            for i, own in enumerate(ports)
        ]
        for broker in brokers:
            stack.callback(broker.stop)
            broker.format(f"--cluster-id={cluster_id}", *options.format_arguments)
        for broker in brokers:
            broker.launch()
        for broker in brokers:
            broker.wait()
        yield brokers


@contextlib.contextmanager
def running(port: int = 0, **choices: Any) -> Iterator[Broker]:
    """A cluster of one."""
    with cluster(1, port, **choices) as [broker]:
        yield broker


def is_available() -> bool:
    return all(shutil.which(program) for program in ("java", "mvn"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/kafka", description="Run a throwaway Kafka on loopback.")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="run this with BROKERS set, and then stop")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with running(args.port) as broker:
            if args.command:
                return subprocess.call(args.command, env={**os.environ, "BROKERS": broker.address})
            print(f"BROKERS={broker.address}", flush=True)
            print("Kafka is ready. Ctrl-C stops it, and deletes its data.", file=sys.stderr)
            signal.pause()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"kafka: {error}")
    except KeyboardInterrupt:
        return 130 if args.command else 0
    return 0


if __name__ == "__main__":
    sys.exit(main())
