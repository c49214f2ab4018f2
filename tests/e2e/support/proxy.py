"""A loopback proxy in front of a test's own brokers, which cuts connections at chosen moments."""

import contextlib
import socket
import struct
import threading

# Kinds of request, by Kafka's API keys.
PRODUCE, FIND_COORDINATOR, SYNC_GROUP = 0, 10, 14
ADD_OFFSETS_TO_TXN, END_TXN, TXN_OFFSET_COMMIT = 25, 26, 28

LISTENER = "PROXIED"


class Link:
    def __init__(self, near, far):
        self.near, self.far = near, far
        self.client = None  # its client.id, from its first request

    def cut(self):
        for end in (self.near, self.far):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def spawn(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


class Proxy:
    """Where a method takes a `client`, that is a client.id, or None for every client."""

    def __init__(self):
        self._servers, self._links = [], set()
        self._deaf = set()
        self.behind = []  # each broker's own address
        self._trap, self._lock = None, threading.Lock()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown(socket.SHUT_RDWR)
            server.close()
        self.cut()

    def advertise(self, listener, port):
        """For support.broker: puts the proxy in front of each broker's LISTENER."""
        if listener != LISTENER:
            return port
        self._servers.append(socket.create_server(("127.0.0.1", 0)))
        self.behind.append(f"127.0.0.1:{port}")
        spawn(self._accept, self._servers[-1], port)
        return self._servers[-1].getsockname()[1]

    def deafen(self, client=None):
        """Its requests still arrive, but their replies are lost, until the next cut."""
        self._deaf.add(client)

    def cut(self, client=None):
        links = [link for link in self._links.copy() if client in (None, link.client)]
        for link in links:
            link.cut()
        self._deaf.discard(client)

    @contextlib.contextmanager
    def trap(self, request, action, clients=None):
        """Calls action(client) as the next such request passes, which still arrives. Yields an event."""
        sprung = threading.Event()
        self._trap = (request, clients, action, sprung)
        try:
            yield sprung
        finally:
            with self._lock:
                self._trap = None

    def _spring(self, request, client):
        if not self._trap:  # so that an action holds up only the connection that sprang it
            return
        with self._lock:
            if self._trap and self._trap[0] == request and client in (self._trap[1] or [client]):
                *_, action, sprung = self._trap
                self._trap = None
                action(client)
                sprung.set()

    def _accept(self, server, port):
        with contextlib.suppress(OSError):  # the proxy has closed
            while True:
                spawn(self._serve, server.accept()[0], port)

    def _serve(self, near, port):
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = Link(near, far)
            self._links.add(link)
            requests = threading.Thread(target=self._pass_requests, args=[link], daemon=True)
            requests.start()
            self._pass_replies(link)
            link.cut()
            requests.join()
            self._links.discard(link)

    def _pass_requests(self, link):
        with contextlib.suppress(OSError, struct.error), link.near.makefile("rb") as stream:
            while size := stream.read(4):
                frame = stream.read(*struct.unpack(">i", size))
                request, _, _, name_size = struct.unpack_from(">hhih", frame)
                link.client = frame[10 : 10 + name_size].decode()
                self._spring(request, link.client)
                link.far.sendall(size + frame)
        with contextlib.suppress(OSError):
            link.far.shutdown(socket.SHUT_WR)

    def _pass_replies(self, link):
        is_deaf = False  # for good, since what follows a lost reply would make no sense
        with contextlib.suppress(OSError):
            while data := link.far.recv(1 << 16):
                if is_deaf and not self._deaf:
                    break
                is_deaf = is_deaf or not self._deaf.isdisjoint({None, link.client})
                if not is_deaf:
                    link.near.sendall(data)
