"""A queue on a real broker, seen through a client that shares no code with millrace."""

import io
import json
import random
import signal
import subprocess
import time
import uuid
from pathlib import Path

import fastavro
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form

SCHEMAS = Path(__file__).resolve().parents[3] / "schemas"
PATIENCE_SECONDS = 120

# So that the group notices a dead worker in seconds.
TRANSACTION_SECONDS = 5
QUICK = [
    "session.timeout.ms=3000",
    "heartbeat.interval.ms=300",
    f"transaction.timeout.ms={TRANSACTION_SECONDS}000",
]
LONG_SESSION = ["-X", "session.timeout.ms=300000"]  # so that only a worker's own word takes it off the group

# So that the observer is back as soon as a restarted broker listens.
EAGER = {"reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 20}


class Avro:
    """Single-object encoding, for one of the schemas."""

    def __init__(self, name):
        self.schema = load_schema(str(SCHEMAS / f"{name}.avsc"))
        canonical = to_parsing_canonical_form(self.schema)
        self.header = b"\xc3\x01" + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))

    def encode(self, record):
        body = io.BytesIO()
        fastavro.schemaless_writer(body, self.schema, record)
        return self.header + body.getvalue()

    def decode(self, message):
        assert message.value()[:10] == self.header
        return fastavro.schemaless_reader(io.BytesIO(message.value()[10:]), self.schema)


JOB, RESULT, LETTER, METRIC = map(Avro, ["job", "result", "dead_letter", "metric"])


def make_jobs(count, lengths=(1, 4, 60)):
    """Sampled jobs of very different lengths, which finish out of order."""
    rng = random.Random(count)
    return [
        {
            "id": f"job-{i}",
            "prompt": "".join(" " + "".join(rng.choices("abcdef", k=3)) for _ in range(5)),
            "max_tokens": rng.choice(lengths),
            "temperature": 1.0,
            "ignore_eos": True,
        }
        for i in range(count)
    ]


def as_lines(jobs):
    return "".join(json.dumps(job) + "\n" for job in jobs)


def answers(output):
    """Results as JSON Lines, without the fields that may differ between runs."""
    return [json.loads(line) | {"timings": None, "cached_tokens": None} for line in output.splitlines()]


def run(*command, stdin="", status=0, **options):
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )
    assert done.returncode == status, done.stderr
    return done


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def ask(question, *arguments):
    """A broker listens before it leads its partitions and groups, and the client leaves retrying to us."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return question(*arguments)
        except KafkaException:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


class Worker:
    def __init__(self, command, log):
        self._log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=file)

    def log(self):
        return self._log.read_text()

    def wait_to_log(self, text):
        wait_for(lambda: text in self.log() or self.process.poll() is not None)
        assert text in self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()


class Fleet:
    """A topic prefix of its own, and the workers on it."""

    def __init__(self, millrace, model, brokers, folder):
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        self.flags = ["--brokers", brokers, "--topic-prefix", self.prefix]
        self.settings = {"bootstrap.servers": brokers, "log_level": 0} | EAGER
        self.admin = AdminClient(self.settings)
        self._millrace, self._model, self._folder = millrace, model, folder
        self._workers = []
        self._observer = self._consumer()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.kill()
            print(worker.log())
        self._observer.close()

    def _consumer(self):
        own = {"group.id": self.prefix, "enable.auto.commit": False, "isolation.level": "read_committed"}
        return Consumer(self.settings | own | {"enable.partition.eof": True, "fetch.wait.max.ms": 20})

    def topic(self, kind):
        return f"{self.prefix}.{kind}"

    def partitions(self, kind):
        topic = ask(self.admin.list_topics, None, PATIENCE_SECONDS).topics.get(self.topic(kind))
        return [TopicPartition(self.topic(kind), i) for i in sorted(topic.partitions if topic else [])]

    def create(self, kind, partitions, config=None):
        topic = NewTopic(self.topic(kind), partitions, config=config or {})
        self.admin.create_topics([topic])[topic.topic].result()
        wait_for(lambda: self.partitions(kind))

    def configure(self, kind, config):
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in config.items()
        ]
        resource = ConfigResource("topic", self.topic(kind), incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def run(self, *arguments, **options):
        return run(self._millrace, *arguments, *self.flags, **options)

    def start(self, *flags):
        command = [self._millrace, "work", "-m", self._model, "-t", "1", "--partitions", "4", *self.flags]
        command += ["--commit-interval", "50", *(f for setting in QUICK for f in ("-X", setting)), *flags]
        self._workers.append(Worker(command, self._folder / f"worker-{len(self._workers)}.log"))
        return self._workers[-1]

    def send(self, records, commit=True, kind="jobs"):
        """In one transaction, so that each partition that it touches ends in a marker."""
        producer = Producer(self.settings | {"transactional.id": self.prefix})
        producer.list_topics(self.topic(kind))
        producer.init_transactions()
        producer.begin_transaction()
        for record in records:
            producer.produce(self.topic(kind), **record)
        producer.flush()
        producer.commit_transaction() if commit else producer.abort_transaction()
        self.wait_for_markers(kind)

    def read(self, kind):
        """All that is committed."""
        consumer = self._consumer()
        unread = {each.partition for each in self.partitions(kind)}
        consumer.assign([TopicPartition(self.topic(kind), partition, 0) for partition in unread])
        messages = []
        while unread:
            message = consumer.poll(PATIENCE_SECONDS)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                unread.discard(message.partition())
            else:
                messages.append(message)
        consumer.close()
        return messages

    def latest(self, kind):
        """What compaction would leave of a topic, with None for a tombstone."""
        self.wait_for_markers(kind)
        return {message.key().decode(): message.value() for message in self.read(kind)}

    def group(self):
        return self.admin.describe_consumer_groups([self.prefix])[self.prefix].result()

    def commits(self):
        return ask(self._observer.committed, self.partitions("jobs"), PATIENCE_SECONDS)

    def commit(self, offset, metadata):
        self._observer.commit(
            offsets=[TopicPartition(self.topic("jobs"), 0, offset, metadata)], asynchronous=False
        )

    def lag(self):
        ends = [ask(self._observer.get_watermark_offsets, each)[1] for each in self.partitions("jobs")]
        return sum(end - max(commit.offset, 0) for end, commit in zip(ends, self.commits(), strict=True))

    def wait_for_markers(self, *kinds):
        """A commit returns a moment before readers can see it."""
        uncommitted = Consumer(self.settings | {"group.id": "ends", "isolation.level": "read_uncommitted"})
        partitions = [each for kind in kinds for each in self.partitions(kind)]
        written, stable = uncommitted.get_watermark_offsets, self._observer.get_watermark_offsets
        wait_for(lambda: all(ask(written, each) == ask(stable, each) for each in partitions))
        uncommitted.close()

    def wait_until_done(self):
        self.wait_for_markers("jobs")
        wait_for(lambda: self.lag() == 0)
        self.wait_for_markers("results", "dead-letters", "metrics")
