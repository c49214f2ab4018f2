"""Answer a batch on real Kafka while workers, brokers and connections fail, and check every answer.

Jobs are submitted a slice for each fault, so that none strikes an idle fleet, and most faults wait for a
request inside a transaction. The seed decides the jobs and the faults; the timing is the machine's.
"""

import argparse
import collections
import contextlib
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

import make_jobs
import make_model
from support import broker
from support.fleet import RESULT, Fleet, answers, as_lines
from support.proxy import END_TXN, LISTENER, PRODUCE, TXN_OFFSET_COMMIT, Proxy

BATCH = "chaos"
WORKERS = 3
SESSION_SECONDS = 3
TRANSACTION_SECONDS = 4
TRAP_SECONDS = 8  # after which a fault strikes wherever its victim is
PATIENCE_SECONDS = 240
BROKEN_EVERY = 100  # one more line for this many jobs, which is no job and must fail exactly once

# Of each hundred. A run of fewer has one of each kind first.
FAULTS = {
    "kill": 20,
    "freeze": 14,
    "join": 12,
    "leave": 12,
    "restart": 8,
    "cut": 14,
    "deafen": 14,
    "resubmit": 6,
}

CLIENT_SETTINGS = {
    "session.timeout.ms": SESSION_SECONDS * 1000,
    "heartbeat.interval.ms": 300,
    "transaction.timeout.ms": TRANSACTION_SECONDS * 1000,
    "reconnect.backoff.max.ms": 500,
}
BROKER_SETTINGS = {"broker.heartbeat.interval.ms": "500", "broker.session.timeout.ms": "4000"}

# One narrow layer, and a vocabulary in which each of the workload's words is two tokens.
SHAPE = make_model.Shape("llama", layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocab=1024, tied=False)


def wait_for(condition):
    """The observer's own questions may fail too, while partitions change leaders."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with contextlib.suppress(KafkaException):
            if condition():
                return
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)


def plan_faults(count, rng):
    deck = [kind for kind, share in FAULTS.items() for _ in range(share - 1)]
    plan = []
    while len(plan) < count:
        plan += [*FAULTS, *rng.sample(deck, len(deck))]
    return rng.sample(plan[:count], count)


def make_lines(jobs, seed):
    lines = []
    for number, job in enumerate(make_jobs.jobs("mixed", jobs, seed), 1):
        lines += [as_lines([job])] + ['{"prompt": 7}\n'] * (number % BROKEN_EVERY == 0)
    return lines


def make_tiny_model(path):
    make_model.SHAPES[BATCH] = SHAPE
    with path.open("wb") as file:
        make_model.write(file, BATCH, "q8_0", seed=1)
    del make_model.SHAPES[BATCH]
    return path


class Process(subprocess.Popen):
    """Its name is that of its log, and the client.id by which the proxy knows it."""

    def __init__(self, name, command, folder):
        self.name, self.log = name, folder / f"{name}.log"
        with self.log.open("ab") as log:
            command = ["setpriv", "--pdeathsig", "KILL", *command]
            super().__init__(command, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0)

    def expect_exit(self, *statuses):
        status = self.wait(PATIENCE_SECONDS)
        self.stdin.close()
        assert status in statuses, f"{self.name} exited with {status}:\n{self.log.read_text()[-3000:]}"


class Submitter(Process):
    """A `submit` that is given the lines that `released` allows, as quickly as it reads them."""

    def __init__(self, command, folder, lines, released):
        super().__init__("submit", command, folder)
        threading.Thread(target=self._feed, args=[lines, released], daemon=True).start()

    def _feed(self, lines, released):
        with contextlib.suppress(BrokenPipeError, ValueError):  # it was killed
            for number, line in enumerate(lines):
                while number >= released() and self.returncode is None:
                    time.sleep(0.05)
                data = line.encode()
                while data:
                    data = data[self.stdin.write(data) :]
            self.stdin.close()


class Chaos:
    def __init__(self, millrace, brokers, proxy, folder, seed):
        self.millrace, self.brokers, self.proxy, self.folder = millrace, brokers, proxy, folder
        self.seed, self.rng = seed, random.Random(seed)
        self.model = make_tiny_model(folder / "model.gguf")
        self.observer = Fleet(millrace, self.model, ",".join(each.address for each in brokers), folder)
        self.flags = ["--brokers", ",".join(each.addresses[LISTENER] for each in brokers)]
        self.flags += [
            "--topic-prefix",
            self.observer.prefix,
            "--partitions",
            "12",
            "--connect-timeout",
            "120",
        ]
        self.flags += [f for name, value in CLIENT_SETTINGS.items() for f in ("-X", f"{name}={value}")]
        self.workers, self.started, self.submitter = [], [], None
        self.lines, self.released = [], 0
        self.aimed = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()
            process.wait()
        self.observer.__exit__()

    # ---- Processes ----

    def start_worker(self, name=None):
        name = name or f"worker-{len(self.started)}"
        command = [self.millrace, "work", "-m", self.model, "-t", "1", "-np", "8", "--commit-interval", "20"]
        self.workers.append(
            Process(
                name, [*command, "--instance-id", name, *self.flags, "-X", f"client.id={name}"], self.folder
            )
        )
        self.started.append(self.workers[-1])

    def start_submit(self):
        command = [self.millrace, "submit", "-", "--batch", BATCH, *self.flags, "-X", "client.id=submit"]
        self.submitter = Submitter(command, self.folder, self.lines, lambda: self.released)
        self.started.append(self.submitter)

    def stop_worker(self, worker):
        worker.terminate()
        self.workers.remove(worker)
        worker.expect_exit(0, -signal.SIGTERM)  # the latter if it was still starting

    def check_processes(self):
        for worker in self.workers:
            if worker.poll() is not None:
                worker.expect_exit()
        if self.submitter.poll():
            self.submitter.expect_exit()

    # ---- Faults ----

    def strike(self, targets, action, requests=(PRODUCE, TXN_OFFSET_COMMIT, END_TXN)):
        """Calls action(victim) for the first target to get that far in a transaction, and returns it."""
        by_name, victims = {each.name: each for each in targets}, []
        request, fallback = self.rng.choice(requests), self.rng.choice(targets)

        def hit(name):
            victims.append(by_name[name])
            action(victims[0])

        with self.proxy.trap(request, hit, by_name) as sprung:
            sprung.wait(TRAP_SECONDS)
        self.aimed += sprung.is_set()
        if not sprung.is_set():
            hit(fallback.name)
        return victims[0]

    def kill(self):
        victim = self.strike(self.workers, Process.kill)
        victim.expect_exit(-signal.SIGKILL)
        self.workers.remove(victim)
        self.start_worker(self.rng.choice([victim.name, None]))

    def freeze(self):
        victim = self.strike(self.workers, lambda victim: victim.send_signal(signal.SIGSTOP))
        time.sleep(SESSION_SECONDS + self.rng.uniform(0.5, 2))
        victim.send_signal(signal.SIGCONT)

    def join(self):
        if len(self.workers) > WORKERS:
            self.stop_worker(self.workers[0])
        self.strike(self.workers, lambda _: None)
        self.start_worker()

    def leave(self):
        if len(self.workers) < WORKERS:
            self.start_worker()
        self.stop_worker(self.strike(self.workers, lambda _: None))

    def restart(self):
        """Kills a broker once all replicas are whole again: with two down, Kafka itself may lose records."""
        self.await_brokers()
        victim = self.rng.choice(self.brokers)
        self.strike(self.workers, lambda _: victim.stop())
        victim.launch()
        if len(self.brokers) == 1:
            victim.wait()

    def cut(self):
        self.strike(self.workers, lambda _: self.proxy.cut())

    def deafen(self):
        """A commit goes through, and its reply is lost: at times for longer than its sender waits."""
        targets = [self.submitter] if self.rng.random() < 0.25 else self.workers
        victim = self.strike(targets, lambda victim: self.proxy.deafen(victim.name), [END_TXN])
        time.sleep(self.rng.uniform(0.2, 1.5) * TRANSACTION_SECONDS)
        self.proxy.cut(victim.name)

    def resubmit(self):
        self.strike([self.submitter], Process.kill, [PRODUCE, END_TXN]).expect_exit(-signal.SIGKILL)
        self.start_submit()

    def await_brokers(self):
        def are_whole():
            topics = self.observer.admin.list_topics(timeout=PATIENCE_SECONDS).topics.values()
            return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())

        for each in self.brokers:
            each.wait()
        wait_for(are_whole)

    # ---- The run ----

    def run(self, jobs, faults):
        self.lines = make_lines(jobs, self.seed)
        undisturbed = self.start_undisturbed()
        self.start_submit()
        for _ in range(WORKERS):
            self.start_worker()
        plan = plan_faults(faults, self.rng)
        self.released = 1
        wait_for(lambda: self.check_processes() or self.observer.read("results"))
        for number, fault in enumerate(plan, 1):
            self.released = len(self.lines) * number // (faults + 1)
            getattr(self, fault)()
            say(f"fault {number}: {fault} ({self.aimed} so far inside a transaction)")
            self.check_processes()
        self.released = len(self.lines)
        self.finish()
        undisturbed.expect_exit(0, 3)
        expected = answers((self.folder / "expected.jsonl").read_text())
        report = {"seed": self.seed, "rows": len(self.lines), "faults": dict(collections.Counter(plan))}
        return report | {"faults_inside_a_transaction": self.aimed} | self.check(expected)

    def start_undisturbed(self):
        """The same jobs in one process, which needs no broker of ours."""
        (self.folder / "jobs.jsonl").write_text("".join(self.lines))
        command = [self.millrace, "batch", "jobs.jsonl", "-o", "expected.jsonl", "-m", self.model, "-t", "1"]
        self.started.append(Process("undisturbed", command, self.folder))
        return self.started[-1]

    def finish(self):
        self.await_brokers()
        self.submitter.expect_exit(0)
        self.observer.wait_for_markers("jobs")
        wait_for(lambda: self.check_processes() or self.observer.lag() == 0)
        for worker in self.workers.copy():
            self.stop_worker(worker)
        self.observer.wait_for_markers("results", "dead-letters", "batches")

    # ---- Checks ----

    def rows(self, kind):
        messages = self.observer.read(kind)
        rows = [int(dict(message.headers())["millrace.row"]) for message in messages]
        repeated = [row for row, count in collections.Counter(rows).items() if count > 1]
        assert not repeated, f"{len(repeated)} rows are in {kind} twice, such as {repeated[:10]}"
        return dict(zip(rows, messages, strict=True))

    def count_uncommitted(self, kind):
        own = {"group.id": "all", "isolation.level": "read_uncommitted", "enable.partition.eof": True}
        consumer, partitions = Consumer(self.observer.settings | own), self.observer.partitions(kind)
        consumer.assign([TopicPartition(each.topic, each.partition, 0) for each in partitions])
        records, ends = 0, set()
        while len(ends) < len(partitions):
            message = consumer.poll(PATIENCE_SECONDS)
            records += not message.error()
            if message.error() and message.error().code() == KafkaError._PARTITION_EOF:
                ends.add(message.partition())
        consumer.close()
        return records

    def check(self, expected):
        everything = set(range(len(expected)))
        failures = {row for row in everything if expected[row]["error"]}
        results = self.rows("results")
        assert self.rows("jobs").keys() == everything
        assert results.keys() == everything, f"no result for {sorted(everything - results.keys())[:10]}"
        assert self.rows("dead-letters").keys() == failures
        for row, message in results.items():
            result = RESULT.decode(message)
            assert (result["id"], result["text"]) == (expected[row]["id"], expected[row]["text"]), (
                f"row {row}"
            )
        assert self.observer.lag() == 0

        exit_status = 3 if failures else 0
        status = json.loads(self.observer.run("status", BATCH, "--wait", "--json", status=exit_status).stdout)
        good = [expected[row] for row in everything - failures]
        totals = {
            "state": "complete",
            "submitted": len(expected),
            "answered": len(good),
            "failed": len(failures),
        }
        totals |= {name: sum(each[name] for each in good) for name in ("prompt_tokens", "completion_tokens")}
        assert {name: status[name] for name in totals} == totals, status
        assert answers(self.observer.run("results", BATCH, status=exit_status).stdout) == expected
        return {
            "distinct_texts": len({each["text"] for each in good}),
            "aborted_jobs": self.count_uncommitted("jobs") - len(expected),
            "aborted_results": self.count_uncommitted("results") - len(expected),
            "status": totals,
        }


START = time.monotonic()


def say(text):
    print(f"{time.monotonic() - START:6.1f} s  {text}", file=sys.stderr, flush=True)


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__, formatter_class=formatter)
    parser.add_argument("--millrace", type=Path, default=Path(__file__).parents[2] / "build/millrace")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=20000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--brokers", type=int, default=3)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="millrace-chaos-"))
    say(f"seed {args.seed}; the workers' logs are in {folder}")
    with Proxy() as proxy:
        options = {"listeners": {LISTENER: "PLAINTEXT"}, "advertise": proxy.advertise}
        with (
            broker.cluster(args.brokers, settings=BROKER_SETTINGS, **options) as brokers,
            Chaos(args.millrace.resolve(), brokers, proxy, folder, args.seed) as chaos,
        ):
            print(json.dumps(chaos.run(args.jobs, args.faults), indent=2))
    say("every row was answered exactly once")


if __name__ == "__main__":
    main()
