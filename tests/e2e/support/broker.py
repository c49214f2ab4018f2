"""Apache Kafka 4 as one KRaft node on loopback, from its jars on Maven Central.

As a program (scripts/kafka), it runs a broker until it is interrupted, or for as long as a command runs.
"""

import argparse
import base64
import contextlib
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
from collections.abc import Iterator
from pathlib import Path

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(__file__).resolve().parents[3] / ".cache"
START_SECONDS = 180

# Quick to start rather than quick to run, and killed if we are.
JAVA = ["setpriv", "--pdeathsig", "KILL", "java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]

# One node has no replicas. Short waits let a test see a rebalance, or a dead worker's abort, in seconds.
SETTINGS = """\
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}
controller.quorum.voters=1@127.0.0.1:{controller_port}
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
log.dirs=data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=8388608
"""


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


class Broker:
    """Keeps its data and its log in `folder`. It can be stopped, and started again at the same address."""

    def __init__(self, folder: Path, port: int = 0) -> None:
        spare_port, controller_port = free_ports(2)
        self.address = f"127.0.0.1:{port or spare_port}"
        self.log = folder / "kafka.log"
        self._folder = folder
        self._java = [*JAVA, "-cp", f"{jars()}/*"]
        self._process: subprocess.Popen[bytes] | None = None

        settings = SETTINGS.format(port=port or spare_port, controller_port=controller_port)
        (folder / "server.properties").write_text(settings)
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        if self._launch("kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config").wait():
            raise self._failure("could not format its storage")

    def _launch(self, *arguments: str) -> "subprocess.Popen[bytes]":
        with self.log.open("wb") as log:
            command = [*self._java, *arguments, "server.properties"]
            return subprocess.Popen(
                command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"Kafka {what}. Its log ends:\n{self.log.read_text(errors='replace')[-4000:]}")

    def start(self) -> None:
        self._process = self._launch("kafka.Kafka")
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in self.log.read_bytes():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.1)

    def stop(self) -> None:
        """Kills it, as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()


@contextlib.contextmanager
def running(port: int = 0) -> Iterator[Broker]:
    """A started broker with no topics. Its data goes when it does."""
    with tempfile.TemporaryDirectory(prefix="millrace-kafka-") as folder:
        broker = Broker(Path(folder), port)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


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
