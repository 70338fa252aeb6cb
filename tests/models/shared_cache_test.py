"""Layertap and huggingface_hub share one cache. The hub is a mock on the loopback interface."""

import hashlib
import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

TINY = Path("tests/models/data/tiny")
LOADER = "tests/models/print_fingerprint"
COMMIT = "0123456789abcdef0123456789abcdef01234567"
# One has safetensors in shards, and the other only a pytorch_model.bin.
MODELS = ["hf_vit_sharded", "timm_resnet"]


def etag(name, body):
    if name.endswith(".json"):
        return hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
    return hashlib.sha256(body).hexdigest()


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        model, _, _, name = self.path.split("/")[-4:]
        file = TINY / model / name
        body = file.read_bytes() if file.exists() and name not in self.server.absent else b""
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", self.server.commit)
        self.send_header("Content-Length", str(len(body)))
        if body:
            self.send_header("ETag", f'"{etag(name, body)}"')
        else:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.absent, server.commit = [], [], COMMIT
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()


@pytest.fixture
def requests(hub):
    return hub.requests


def load(spec):
    return subprocess.check_output([LOADER, spec], text=True)


def refusal(spec):
    result = subprocess.run([LOADER, spec], capture_output=True, text=True)
    assert result.returncode == 1
    return result.stderr


def in_python(code):
    """huggingface_hub reads the environment when it is imported, so it needs a new process."""
    command = [sys.executable, "-c", f"import huggingface_hub as hub\n{code}"]
    return subprocess.check_output(command, text=True).split()


def files_of(model):
    return sorted(file.name for file in (TINY / model).iterdir())


@pytest.mark.parametrize("model", MODELS)
def test_we_load_what_it_downloaded_and_ask_only_once_for_side_files(requests, model):
    in_python(f"for name in {files_of(model)}: hub.hf_hub_download('owner/{model}', name)")
    requests.clear()
    for _ in range(2):
        assert load(f"owner/{model}") == load(TINY / model)
    assert len(requests) == (2 if model.startswith("hf_") else 0)


@pytest.mark.parametrize("model", MODELS)
def test_it_finds_what_we_downloaded(requests, model):
    assert load(f"owner/{model}") == load(TINY / model)
    requests.clear()
    paths = in_python(
        f"for name in {files_of(model)}: print(hub.hf_hub_download('owner/{model}', name))\n"
        "cache = hub.scan_cache_dir()\n"
        "assert not cache.warnings\n"
        f"assert [repo.nb_files for repo in cache.repos] == [{len(files_of(model))}]\n"
        f"assert hub.try_to_load_from_cache('owner/{model}', 'model.safetensors')"
        " is hub._CACHED_NO_EXIST"
    )
    expected = [(TINY / model / name).read_bytes() for name in files_of(model)]
    assert [Path(path).read_bytes() for path in paths] == expected
    assert {method for method, _ in requests} == {"HEAD"}


def test_processes_that_start_together_download_each_file_once(requests):
    model = MODELS[0]
    runs = [subprocess.Popen([LOADER, f"owner/{model}"], stdout=subprocess.PIPE) for _ in range(6)]
    assert {run.communicate()[0].decode() for run in runs} == {load(TINY / model)}
    downloads = sorted(Path(path).name for method, path in requests if method == "GET")
    assert downloads == files_of(model)


def test_a_failed_load_does_not_pin_its_commit(hub, tmp_path):
    pinned = tmp_path / "hub/models--owner--timm_vit/refs/main"
    hub.absent = ["model.safetensors"]
    assert "has no model.safetensors" in refusal("owner/timm_vit")
    assert not pinned.exists()
    hub.absent, hub.commit = [], "f" * 40
    assert load("owner/timm_vit") == load(TINY / "timm_vit")
    assert pinned.read_text() == hub.commit


def test_an_id_without_an_owner_is_cached_where_it_looks(requests):
    assert load("hf_vit_sharded") == load(TINY / "hf_vit_sharded")
    in_python("hub.hf_hub_download('hf_vit_sharded', 'config.json', local_files_only=True)")


def test_a_word_that_is_no_model_is_told_what_a_model_can_be(requests):
    assert "neither a file, a folder" in refusal("my_folder")
    requests.clear()
    assert "timm:resnet50" in refusal("resnet50")
    assert "neither a file, a folder" in refusal("best.pth")
    assert requests == []


@pytest.mark.parametrize("variable", ["HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"])
def test_both_expand_the_cache_s_path_alike(requests, tmp_path, monkeypatch, variable):
    monkeypatch.delenv("HF_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PROJECT", "mine")
    monkeypatch.setenv(variable, "~/$PROJECT/${PROJECT}_2/$NOT_SET")
    load("owner/timm_vit")
    [path] = in_python("print(hub.try_to_load_from_cache('owner/timm_vit', 'config.json'))")
    assert path.startswith(f"{tmp_path}/mine/mine_2/$NOT_SET/")
