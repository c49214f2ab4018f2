"""Downloads and the two caches, against a stand-in hub on loopback."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support import gguf_files, hf_folder
from support import hub as stand_in
from support.hub import REPO

WEIGHTS = "model.safetensors"
TOKEN = "hf_not_a_real_token"


@pytest.fixture
def folder(tmp_path):
    hf_folder.write(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def hub(folder):
    with stand_in.running() as running:
        running.publish(folder)
        yield running


@pytest.fixture
def environment(hub, tmp_path):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    caches = {"HF_HOME": str(tmp_path / "hf"), "MILLRACE_CACHE": str(tmp_path / "cache")}
    return kept | caches | {"HF_ENDPOINT": hub.address + "/", "no_proxy": "127.0.0.1"}


@pytest.fixture
def pull(millrace, environment):
    def run(*flags, model=REPO, status=0, **variables):
        command = [millrace, "pull", "-m", model, "--log-level", "debug", *flags]
        done = subprocess.run(
            command, env=environment | variables, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == status, done.stderr
        assert TOKEN not in done.stderr
        return done.stderr if status else Path(done.stdout.strip())

    return run


@pytest.fixture
def expected(pull, folder):
    return pull(model=folder).read_bytes()


def on_weights(hub, *changes):
    """Applies the nth change to the nth download of the weights."""

    def tamper(x):
        n = len(hub.downloads(WEIGHTS)) - 1
        if x.at_storage and x.method == "GET" and n < len(changes):
            vars(x).update(changes[n])

    hub.tamper = tamper


def ranges(hub):
    return [x.request.get("Range") for x in hub.downloads(WEIGHTS)]


def test_a_repository_gives_the_same_bytes_as_its_folder(pull, hub, folder, expected):
    assert pull().read_bytes() == expected
    hf_folder.save_weights(folder, hf_folder.write(folder), n_shards=2)
    hub.publish(folder, branch="refs/pr/1")
    assert pull("--revision", "refs/pr/1").read_bytes() == expected
    assert len(hub.downloads("tokenizer.json")) == 1


def test_a_broken_download_resumes(pull, hub, expected):
    on_weights(hub, {"cut_after": 1000}, {"status": 503}, {"cut_after": 500})
    assert pull().read_bytes() == expected
    assert ranges(hub) == [None, "bytes=1000-", "bytes=1000-", "bytes=1500-"]


def test_a_download_resumes_in_a_later_run(pull, hub, expected):
    on_weights(hub, {"cut_after": 1000}, {"status": 400})
    assert "HTTP 400" in pull(status=1)
    assert pull().read_bytes() == expected
    assert ranges(hub)[-1] == "bytes=1000-"


def test_a_server_that_ignores_the_range_starts_the_file_again(pull, hub, folder, expected):
    on_weights(hub, {"cut_after": 1000}, {"status": 200, "body": (folder / WEIGHTS).read_bytes()})
    assert pull().read_bytes() == expected
    assert ranges(hub) == [None, "bytes=1000-"]


def test_a_bad_piece_from_before_is_downloaded_again(pull, hub, expected):
    on_weights(hub, {"body": b"x" * 2000, "cut_after": 1000})
    assert pull().read_bytes() == expected
    assert ranges(hub) == [None, "bytes=1000-", None]


def test_a_reply_longer_than_announced_is_dropped(pull, hub, folder, expected):
    on_weights(hub, {"body": (folder / WEIGHTS).read_bytes() + b"more"})
    assert pull().read_bytes() == expected
    assert ranges(hub) == [None, None]


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_a_file_with_the_wrong_hash_is_never_kept(pull, hub, tmp_path, name):
    def flip_a_byte(x):
        if x.name == name and x.body:
            x.body = x.body[:-1] + bytes([x.body[-1] ^ 1])

    hub.tamper = flip_a_byte
    assert f"{name}: the download does not have the hash" in pull(status=1)
    assert not [
        path for path in (tmp_path / "hf").rglob("*") if path.name == name or path.suffix == ".incomplete"
    ]


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_not_to_its_storage(pull, hub, tmp_path, source):
    def redirect_within_the_hub_once(x):
        if len(hub.exchanges) == 2:
            x.status, x.headers = 307, {"Location": f"/{REPO}/resolve/main/config.json"}

    hub.tamper = redirect_within_the_hub_once
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_text(TOKEN + "\r\n" if source == "file" else "overridden")
    pull(HF_TOKEN=TOKEN if source == "variable" else "")
    seen = {(x.at_storage, x.request.get("Authorization")) for x in hub.exchanges}
    assert seen == {(False, f"Bearer {TOKEN}"), (True, None)}


def test_a_token_with_a_line_break_is_refused_unsent(pull, hub):
    assert "HF_TOKEN" in pull(status=2, HF_TOKEN=TOKEN + "\nX-Other: 1")
    assert not hub.exchanges


def test_refusals_say_what_to_do(pull, hub):
    assert "does not exist, or is private" in pull(model="acme/absent", status=1)
    assert "--revision" in pull("--revision", "absent", status=1)
    assert "no absent.gguf" in pull("--hf-file", "absent.gguf", status=1)
    assert "HF_ENDPOINT" in pull(status=2, HF_ENDPOINT="hub")
    hub.tamper = lambda x: vars(x).update(status=403, headers={"X-Error-Code": "GatedRepo"})
    assert "accept its terms" in pull(status=1, HF_TOKEN=TOKEN)
    hub.tamper = lambda x: vars(x).update(status=302, headers={"Location": "/again"})
    assert "redirects over" in pull(status=1)


def test_an_unsupported_model_is_refused_before_its_weights_are_downloaded(pull, hub, folder):
    hf_folder.write(folder, model_type="mamba")
    hub.publish(folder)
    assert "mamba" in pull(status=1)
    assert not hub.downloads(WEIGHTS)


@pytest.mark.parametrize("header", ["ETag", "X-Repo-Commit"])
def test_names_from_the_server_never_become_paths(pull, hub, tmp_path, header):
    hub.tamper = lambda x: x.headers.update({header: "../../" + "a" * 34})
    assert f"no valid {header}" in pull(status=1)
    assert not (tmp_path / "hf").exists()


def test_names_from_the_user_stay_inside_the_cache(pull, hub):
    assert "not a branch" in pull("--revision", "../x", status=2)
    assert "not a path inside" in pull("--hf-file", "a/../../x.gguf", status=2)
    assert not hub.exchanges


def test_a_gguf_file_is_taken_as_it_is(pull, hub, folder, expected):
    (folder / "q8 #1").mkdir()
    (folder / "q8 #1/tiny.gguf").write_bytes(expected)
    hub.publish(folder)
    assert pull("--hf-file", "q8 #1/tiny.gguf").read_bytes() == expected
    assert pull("--hf-file", "q8 #1/tiny.gguf", HF_HUB_OFFLINE="1").read_bytes() == expected


@pytest.fixture
def publish_ggufs(hub, tmp_path, expected):
    def publish(*names):
        folder = tmp_path / f"ggufs-{len(hub.commits)}"
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(expected)
        hub.publish(folder)
        return folder

    return publish


def test_a_type_after_the_name_picks_a_gguf_file_as_in_llama_cpp(pull, publish_ggufs):
    names = ["a-BF16.gguf", "a-Q4_0_4_4.gguf", "a.q4_0.gguf", "mmproj-F16.gguf", "t-F16.gguf", "t-Q8_0.gguf"]
    publish_ggufs(*names, "t-Q4_K_M.gguf", "Q5_K_M/t.gguf", "config.json")
    for tag, name in {":q4_k_m": "t-Q4_K_M", ":F16": "t-F16", ":Q4_0": "a.q4_0", "": "t-Q4_K_M"}.items():
        assert pull(model=REPO + tag).stem == name
    assert "no GGUF file of type Q6_K, only Q5_K_M/t.gguf, a-BF16.gguf" in pull(
        model=f"{REPO}:Q6_K", status=1
    )
    assert pull("--hf-file", "t-F16.gguf", model=f"{REPO}:Q8_0").stem == "t-F16"
    assert "comes a type" in pull(model=f"{REPO}:../x", status=2)
    assert "--quant" in pull("--quant", "f16", model=f"{REPO}:Q8_0", status=2)
    publish_ggufs(*names)
    assert pull().stem == "t-Q8_0"
    publish_ggufs("mmproj-F16.gguf", "only.gguf")
    assert pull().stem == "only"
    publish_ggufs("config.json", "pytorch_model.bin")
    assert "no model.safetensors and no GGUF" in pull(status=1)


def test_a_type_after_the_name_of_safetensors_converts_them(pull):
    assert pull(model=f"{REPO}:Q4_K_M") == pull("--quant", "q4_k_m")
    assert "converted to IQ4_XS" in pull(model=f"{REPO}:IQ4_XS", status=1)


def test_a_chosen_file_needs_no_network_and_stays_at_its_commit(
    millrace, environment, pull, hub, publish_ggufs
):
    publish_ggufs("t-Q8_0.gguf", "t-F16.gguf")
    first = pull(model=f"{REPO}:Q8_0")
    publish_ggufs("t-Q8_0.gguf", "t-F16.gguf")
    pull(model=f"{REPO}:F16")
    hub.exchanges.clear()
    shown = subprocess.check_output([millrace, "info", "-hf", f"{REPO}:q8_0"], env=environment, text=True)
    assert str(first) in shown
    assert pull(model=f"{REPO}:Q8_0", HF_HUB_OFFLINE="1") == first
    assert "no file of type IQ4_NL is cached" in pull(model=f"{REPO}:IQ4_NL", status=1, HF_HUB_OFFLINE="1")
    assert not hub.exchanges
    assert pull(model=f"{REPO}:Q8_0") != first


def test_a_named_file_stays_at_its_commit(millrace, environment, pull, publish_ggufs):
    publish_ggufs("a.gguf", "b.gguf")
    first = pull("--hf-file", "a.gguf")
    publish_ggufs("a.gguf", "b.gguf")
    pull("--hf-file", "b.gguf")
    command = [millrace, "info", "-hf", REPO, "--hf-file", "a.gguf"]
    assert str(first) in subprocess.check_output(command, env=environment, text=True)
    assert pull("--hf-file", "a.gguf") != first


def test_a_type_means_the_publishers_file_whatever_was_converted(
    millrace, environment, pull, hub, folder, expected
):
    (folder / "t-Q8_0.gguf").write_bytes(expected)
    hub.publish(folder)
    assert pull().name != "t-Q8_0.gguf"
    command = [millrace, "info", "-m", f"{REPO}:Q8_0"]
    assert "t-Q8_0.gguf" in subprocess.check_output(command, env=environment, text=True)


def test_all_parts_of_a_split_model_are_fetched(pull, hub, folder, tmp_path):
    (tmp_path / "split/Q8_0").mkdir(parents=True)
    parts = gguf_files.split(pull(model=folder), tmp_path / "split/Q8_0/t-Q8_0.gguf", 8)
    hub.publish(tmp_path / "split")
    first = pull(model=f"{REPO}:Q8_0")
    assert sorted(path.name for path in first.parent.iterdir()) == [part.name for part in parts]
    (first.parent / parts[-1].name).resolve().unlink()
    assert pull("--hf-file", f"Q8_0/{parts[1].name}") == first
    assert [len(hub.downloads(f"Q8_0/{part.name}")) for part in parts] == [1, 1, 2]


def test_a_mirror_that_lists_no_files_still_serves_safetensors(pull, hub, expected):
    hub.tamper = lambda x: x.name or vars(x).update(status=404)
    assert pull().read_bytes() == expected


def test_listed_names_never_lead_out_of_the_cache(pull, hub):
    listing = {"sha": hub.refs["main"], "siblings": [{"rfilename": "../../../x-Q8_0.gguf"}, {"rfilename": 7}]}
    hub.tamper = lambda x: vars(x).update(body=json.dumps(listing).encode())
    assert "no GGUF files" in pull(model=f"{REPO}:Q8_0", status=1)


def test_convert_takes_a_repository(millrace, environment, expected, tmp_path):
    subprocess.run([millrace, "convert", REPO, tmp_path / "out.gguf", "q8_0"], env=environment, check=True)
    assert (tmp_path / "out.gguf").read_bytes() == expected


def test_offline_uses_the_caches_and_makes_no_request(pull, hub, tmp_path):
    assert "HF_HUB_OFFLINE" in pull(status=1, HF_HUB_OFFLINE="true")
    assert not hub.exchanges
    path = pull()
    hub.exchanges.clear()
    assert pull("--quant", "f16", HF_HUB_OFFLINE="1").parent == path.parent
    shutil.rmtree(tmp_path / "hf")
    assert pull(HF_HUB_OFFLINE="1") == path
    assert not hub.exchanges


def test_a_hub_that_is_down_does_not_stop_a_cached_model(pull, hub):
    path = pull()
    hub.tamper = lambda x: vars(x).update(status=503)
    assert pull() == path


def test_only_pull_moves_a_branch_on(millrace, environment, pull, hub, folder):
    old_commit, old = hub.refs["main"], pull()
    hf_folder.write(folder, seed=2)
    hub.publish(folder)
    hub.exchanges.clear()
    subprocess.run([millrace, "tokenize", "-m", REPO, "-f", os.devnull], env=environment, check=True)
    assert pull("--revision", old_commit) == old
    assert not hub.exchanges

    hub.tamper = lambda x: x.at_storage and vars(x).update(status=400)
    pull(status=1)
    assert pull(HF_HUB_OFFLINE="1") == old
    hub.tamper = lambda x: None
    assert pull().read_bytes() != old.read_bytes()


def test_the_cache_is_shared_with_the_python_client_both_ways(environment, pull, hub, folder):
    def python_client(names, **variables):
        script = f"import huggingface_hub as h\nfor name in {names}: print(h.hf_hub_download({REPO!r}, name))"
        return subprocess.check_output([sys.executable, "-c", script], env=environment | variables, text=True)

    python_client(["config.json", "tokenizer.json", WEIGHTS])
    partial = pull(HF_HUB_OFFLINE="1").read_bytes()
    assert b"tokenizer.chat_template" not in partial
    assert b"tokenizer.chat_template" in pull().read_bytes(), "a partial snapshot was cached as the commit"
    assert len(hub.downloads(WEIGHTS)) == 1
    path = python_client(["tokenizer_config.json"], HF_HUB_OFFLINE="1").strip()
    assert Path(path).read_bytes() == (folder / "tokenizer_config.json").read_bytes()


def test_processes_that_start_together_download_and_convert_once(millrace, environment, hub, expected):
    all_asked = threading.Barrier(3, timeout=30)
    hub.tamper = lambda x: (x.method, x.name) == ("HEAD", WEIGHTS) and all_asked.wait()
    options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([millrace, "pull", "-m", REPO], **options) for _ in range(3)]
    paths, logs = zip(*(process.communicate(timeout=60) for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0, 0], logs
    assert all(Path(path.strip()).read_bytes() == expected for path in paths)
    assert len(hub.downloads(WEIGHTS)) == 1
    assert "".join(logs).count("converting the model to") == 1


def test_a_cache_that_cannot_be_written_names_its_setting(pull, hub, folder):
    under_a_file = str(folder / "config.json/cache")
    assert "MILLRACE_CACHE" in pull(status=1, MILLRACE_CACHE=under_a_file)
    assert not hub.downloads(WEIGHTS)
    assert "HF_HUB_CACHE" in pull(status=1, HF_HUB_CACHE=under_a_file)
    assert "set MILLRACE_CACHE" in pull(status=2, MILLRACE_CACHE="", XDG_CACHE_HOME="", HOME="")
