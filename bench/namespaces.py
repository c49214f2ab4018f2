"""Hosts on one machine: network namespaces, each joined to this process's own by a pair of virtual cables."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

CLONE_NEWNET = 0x40000000


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    def command(self, *words: str | Path) -> list[str | Path]:
        return ["ip", "netns", "exec", self.namespace, *words]


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


@contextmanager
def hosts(count: int) -> Iterator[list[Host]]:
    """Moves this process into a new namespace for good, so the machine's own network is never changed."""
    names = [f"millrace-{os.getpid()}-{number}" for number in range(count + 1)]
    with ExitStack() as stack:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        with Path("/run/netns", names[0]).open("rb") as own:
            if ctypes.CDLL(None, use_errno=True).setns(own.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
        for number, name in enumerate(names[1:]):
            ip(f"link add to{number} type veth peer name wire netns {name}")
            for end, (prefix, device) in enumerate([("", f"to{number}"), (f"-n {name}", "wire")], 1):
                ip(f"{prefix} address add 192.0.2.{4 * number + end}/30 dev {device}")
                ip(f"{prefix} link set {device} up")
        yield [Host(name, f"192.0.2.{4 * number + 2}") for number, name in enumerate(names[1:])]
