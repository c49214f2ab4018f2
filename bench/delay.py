"""Pass TCP connections on, with each byte held for a while each way. It needs no netem in the kernel.

delay.py HOST PORT TARGET_PORT MILLISECONDS
"""

import contextlib
import queue
import socket
import sys
import threading
import time


def carry(source: socket.socket, target: socket.socket, seconds: float) -> None:
    """Reads on while earlier bytes wait, so that it adds delay and takes no bandwidth."""
    waiting: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                waiting.put((time.monotonic() + seconds, data))
        waiting.put((0, b""))

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=read).start()
    with contextlib.suppress(OSError):
        for due, data in iter(waiting.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    host, port, target_port, milliseconds = sys.argv[1:]
    with socket.create_server((host, int(port))) as server:
        while True:
            near, far = server.accept()[0], socket.create_connection((host, int(target_port)))
            for ends in ((near, far), (far, near)):
                threading.Thread(target=carry, args=(*ends, float(milliseconds) / 1000)).start()
