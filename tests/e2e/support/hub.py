"""A stand-in for the Hugging Face hub on loopback. Large files redirect to storage on a second port."""

import hashlib
import json
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote

from support.web import on_loopback

REPO = "acme/tiny"


@dataclass
class Exchange:
    """A request, and the reply that it is about to get, which a test's `tamper` may change."""

    method: str
    name: str
    request: dict[str, str]
    at_storage: bool
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_after: int | None = None


class Hub:
    def __init__(self) -> None:
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.exchanges: list[Exchange] = []
        self.tamper: Callable[[Exchange], None] = lambda exchange: None
        self.address = self.storage = ""

    def publish(self, folder: Path, branch: str = "main") -> str:
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
        commit = f"{len(self.commits) + 1:040x}"
        self.commits[commit], self.refs[branch] = files, commit
        return commit

    def downloads(self, name: str) -> list[Exchange]:
        return [x for x in self.exchanges if x.method == "GET" and x.name == name and x.status != 302]

    def answer(self, method: str, path: str, request: dict[str, str], at_storage: bool) -> Exchange:
        is_listing = path.startswith("/api/models/")
        repo, _, rest = path[12:].partition("/revision/") if is_listing else path[1:].partition("/resolve/")
        revision, _, name = (unquote(part) for part in rest.partition("/"))
        commit = self.refs.get(revision, revision)
        x = Exchange(method, name, request, at_storage)
        if repo != REPO:
            x.status, x.headers = 401, {"X-Error-Code": "RepoNotFound"}
        elif commit not in self.commits:
            x.status, x.headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif is_listing:
            files = [{"rfilename": name} for name in sorted(self.commits[commit])]
            x.body = json.dumps({"sha": commit, "siblings": files}).encode()
        elif name not in self.commits[commit]:
            x.status, x.headers = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        else:
            self.serve(x, path, commit, self.commits[commit][name])
        self.exchanges.append(x)
        self.tamper(x)
        return x

    def serve(self, x: Exchange, path: str, commit: str, content: bytes) -> None:
        if not x.at_storage:
            git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            x.headers = {"X-Repo-Commit": commit, "ETag": f'W/"{git_hash}"'}
            if x.name.endswith((".safetensors", ".gguf")):
                x.status = 302
                x.headers["Location"] = self.storage + path
                x.headers["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
                x.headers["X-Linked-Size"] = str(len(content))
                return
        send_range(x, content)


def send_range(x: Exchange, content: bytes) -> None:
    start = int(x.request.get("Range", "bytes=0-")[6:-1])
    x.body = content[start:]
    if start:
        x.status = 206
        x.headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"


@contextmanager
def listening(
    answer: Callable[[str, str, dict[str, str]], Exchange], tls: ssl.SSLContext | None = None
) -> Iterator[str]:
    """A header that is empty is left out."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            x = answer(self.command, self.path, dict(self.headers))
            self.send_response(x.status)
            for name, value in ({"Content-Length": str(len(x.body))} | x.headers).items():
                if value:
                    self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                with suppress(OSError):  # a client may hang up once it has seen enough
                    self.wfile.write(x.body[: x.cut_after])

        def do_HEAD(self) -> None:
            self.do_GET()

        def log_message(self, *_: object) -> None:
            pass

    with on_loopback(Handler, tls) as address:
        yield address


@contextmanager
def running() -> Iterator[Hub]:
    hub = Hub()
    with (
        listening(partial(hub.answer, at_storage=False)) as hub.address,
        listening(partial(hub.answer, at_storage=True)) as hub.storage,
    ):
        yield hub
