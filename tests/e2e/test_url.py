"""Models named by URL, against a stand-in for an object store on loopback that checks signatures."""

import hashlib
import json
import os
import ssl
import subprocess
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from support import gguf_files, hf_folder
from support.hub import Exchange, listening, send_range

SECRET = "s3cr3t"


class Store:
    def __init__(self, content):
        self.objects = {"/bucket/tiny.gguf": content}
        self.exchanges = []
        self.tamper = lambda x: None
        self.address = ""

    def url(self, query=f"X-Amz-Signature={SECRET}&X-Amz-Date=1", name="tiny.gguf"):
        return f"{self.address}/bucket/{name}?{query}"

    def answer(self, method, target, request):
        url = urlsplit(target)
        x = Exchange(method, url.path, request, at_storage=True)
        content = self.objects.get(url.path + "".join(parse_qs(url.query).get("versionId", [])))
        if method != "GET" or SECRET not in url.query:
            x.status, x.body = 403, f"<Error>{target}</Error>".encode()
        elif content is None:
            x.status = 404
        else:
            x.headers["ETag"] = f'"{hashlib.md5(content).hexdigest()}"'
            send_range(x, content)
        self.exchanges.append(x)
        self.tamper(x)
        return x

    def on_requests(self, changes):
        """Changes replies by their number. A run's first request for a file only looks at it."""
        self.tamper = lambda x: vars(x).update(changes.get(len(self.exchanges), {}))


@pytest.fixture(scope="module")
def models(millrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("url")
    for seed in (1, 2):
        hf_folder.write(folder / "hf", seed=seed)
        subprocess.run([millrace, "convert", folder / "hf", folder / f"{seed}.gguf", "q8_0"], check=True)
    return [folder / "1.gguf", folder / "2.gguf"]


@pytest.fixture
def content(models):
    return models[0].read_bytes()


@pytest.fixture
def store(content):
    store = Store(content)
    with listening(store.answer) as store.address:
        yield store


@pytest.fixture
def run(millrace, tmp_path):
    """Every run checks that the secret is in no output, and nowhere in the cache."""

    def run(url, *flags, command="pull", status=0, **variables):
        environment = os.environ | {"MILLRACE_CACHE": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
        words = [millrace, command, "-m", url, "--log-level", "debug", *flags]
        done = subprocess.run(words, env=environment | variables, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        assert SECRET not in done.stdout + done.stderr
        for path in (tmp_path / "cache").rglob("*"):
            assert SECRET not in str(path)
            assert path.is_dir() or SECRET.encode() not in path.read_bytes()
        return done.stderr if status else Path(done.stdout.strip()) if command == "pull" else done.stdout

    return run


def test_a_presigned_https_url_is_downloaded_from_a_server_that_is_trusted(run, content, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    store = Store(content)
    with listening(store.answer, tls) as store.address:
        assert "SSL_CERT_FILE" in run(store.url(), status=1)
        path = run(store.url(), SSL_CERT_FILE=str(certificate), HF_TOKEN="hf_for_the_hub_alone")
    assert (path.name, path.read_bytes()) == ("tiny.gguf", content)
    assert not any("Authorization" in x.request for x in store.exchanges)


def test_a_cached_model_needs_no_request_under_a_new_signature(run, store):
    path = run(store.url())
    store.exchanges.clear()
    for query in [f"X-Amz-Date=2&X-Amz-Signature={SECRET}2", f"sv=1&sig={SECRET}&se=2", "Expires=0"]:
        assert str(path) in run(store.url(query), command="info")
    run(store.url(), "-p", "ab", "-n", "2", command="generate")
    assert not store.exchanges


def test_a_signature_of_an_unknown_kind_costs_no_download(run, store):
    path = run(store.url(f"ticket={SECRET}1"))
    store.exchanges.clear()
    assert str(path) in run(store.url(f"ticket={SECRET}2"), command="info")
    assert len(store.exchanges) == 1


@pytest.mark.parametrize("validator", ["ETag", "none"])
def test_a_query_that_selects_a_version_gives_that_version(run, store, models, validator):
    store.objects["/bucket/tiny.gguf2"] = models[1].read_bytes()
    store.tamper = lambda x: validator == "none" and x.headers.pop("ETag")
    paths = [run(store.url(f"{version}sig={SECRET}")) for version in ["", "versionId=2&"]]
    assert [path.read_bytes() for path in paths] == [model.read_bytes() for model in models]


def test_a_token_that_may_name_the_file_is_not_taken_for_a_signature(run, store, models):
    for number, model in enumerate(models):
        store.objects["/bucket/download"] = model.read_bytes()
        shown = run(store.url(f"token={SECRET}{number}", name="download"), "--json", command="info")
        assert Path(json.loads(shown)["file"]).read_bytes() == model.read_bytes()


def test_only_pull_notices_that_the_file_was_replaced(run, store, models):
    old = run(store.url())
    assert run(store.url()) == old
    assert len(store.exchanges) == 3
    store.objects["/bucket/tiny.gguf"] = models[1].read_bytes()
    assert str(old) in run(store.url(), command="info")
    new = run(store.url())
    assert new.read_bytes() == models[1].read_bytes()
    store.tamper = lambda x: vars(x).update(status=503)
    assert run(store.url()) == new


def test_a_download_resumes_under_a_new_signature(run, store, content):
    store.on_requests({2: {"cut_after": 1000}, 3: {"status": 403}})
    assert "signature has expired" in run(store.url(), status=1)
    assert run(store.url(f"X-Amz-Signature={SECRET}2")).read_bytes() == content
    assert store.exchanges[-1].request["Range"] == "bytes=1000-"


def test_pieces_of_two_versions_are_never_joined(run, store, models):
    def replace_it_midway(x):
        if len(store.exchanges) == 2:
            x.cut_after = 100_000
            store.objects[x.name] = models[1].read_bytes()

    store.tamper = replace_it_midway
    assert "changed while" in run(store.url(), status=1)
    assert run(store.url()).read_bytes() == models[1].read_bytes()


def test_another_range_than_was_asked_for_is_not_used(run, store, content):
    wrong = {"Content-Range": "bytes 0-1/2", "ETag": f'"{hashlib.md5(content).hexdigest()}"'}
    store.on_requests({2: {"cut_after": 100_000}, 3: {"body": content[:-100_000], "headers": wrong}})
    assert run(store.url()).read_bytes() == content


def test_a_reply_with_no_length_is_kept_only_if_it_is_whole(run, store, content):
    cuts = {2: 100_000}
    store.tamper = lambda x: vars(x).update(
        headers={"Content-Length": ""}, cut_after=cuts.get(len(store.exchanges))
    )
    assert "cut off" in run(store.url(), status=1)
    assert run(store.url()).read_bytes() == content


def test_a_file_that_cannot_be_used_is_downloaded_once(run, store, content):
    store.objects["/bucket/cut.gguf"] = content[:-100]
    assert "cut off" in run(store.url(name="cut.gguf"), status=1)
    store.exchanges.clear()
    assert "cut off" in run(store.url(name="cut.gguf"), status=1)
    assert len(store.exchanges) == 1


def test_a_split_model_is_fetched_whole(run, store, models, tmp_path):
    parts = gguf_files.split(models[0], tmp_path / "t.gguf", 8)
    store.objects = {f"/bucket/{part.name}": part.read_bytes() for part in parts}
    store.on_requests({2: {"status": 403}})
    assert "only one part" in run(store.url(name=parts[0].name), status=1)
    first = run(store.url(name=parts[1].name))
    assert [path.read_bytes() for path in sorted(first.parent.iterdir())] == [p.read_bytes() for p in parts]


def test_processes_that_start_together_download_once(millrace, store, tmp_path):
    all_asked = threading.Barrier(3, timeout=30)
    store.tamper = lambda x: len(store.exchanges) <= 3 and all_asked.wait()
    environment = os.environ | {"MILLRACE_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"}
    processes = [subprocess.Popen([millrace, "pull", store.url()], env=environment) for _ in range(3)]
    assert [process.wait(timeout=60) for process in processes] == [0, 0, 0]
    assert len(store.exchanges) == 4


def test_failures_name_their_cause_and_never_the_secret(run, store, tmp_path):
    store.objects["/bucket/page"] = b"\n<!DOCTYPE html>" + b" " * 100
    with_password = store.url(name="absent.gguf").replace("://", f"://user:{SECRET}@") + f"#{SECRET}"
    assert "/bucket/absent.gguf: the server answered HTTP 404" in run(with_password, status=1)
    assert "HTML" in run(store.url(name="page"), status=1)
    assert "presigned" in run(store.url(""), status=1)
    assert "presigned" in run(f"s3://bucket/tiny.gguf?sig={SECRET}", status=2)
    assert "not valid" in run(store.url(name="a b.gguf"), status=2)
    assert "no such file" in run(store.url().removeprefix("http://"), status=1)
    assert "a URL" in run(store.url(), "--revision", "main", status=2)
    assert "MILLRACE_CACHE" in run(store.url(), status=2, MILLRACE_CACHE="", XDG_CACHE_HOME="", HOME="")
    (tmp_path / "file").touch()
    assert "MILLRACE_CACHE" in run(store.url(), status=1, MILLRACE_CACHE=str(tmp_path / "file/cache"))
