"""Peers on loopback, each with a cache of its own."""

import re
import signal

from support.fleet import Worker


class Peer:
    def __init__(self, command, folder, flags):
        self.cache = folder / "cache"
        self._command = ["env", f"MILLRACE_CACHE={self.cache}", *command, "peer", "-t", "1", *flags]
        self._log = folder / "peer.log"
        self.port = 0
        folder.mkdir()
        self.start()

    def start(self):
        """On the port that it had before, if any."""
        self._running = Worker([*self._command, "--port", str(self.port)], self._log)
        self.log, self.wait_to_log, self.kill = (
            self._running.log,
            self._running.wait_to_log,
            self._running.kill,
        )
        self.wait_to_log("listening on")
        self.port = int(re.search(r"listening on \S+:(\d+)", self.log())[1])
        self.address = f"127.0.0.1:{self.port}"

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        self._running.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._running.process.send_signal(signal.SIGCONT)

    def received(self):
        """The bytes of weights that it was last sent."""
        return int(re.findall(r"received (\d+) bytes", self.log())[-1])


def rpc(*peers):
    return ["--rpc", ",".join(peer.address for peer in peers)]
