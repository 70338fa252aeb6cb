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


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        _, _, model, _, _, name = self.path.split("/")
        file = TINY / model / name
        body = file.read_bytes() if file.exists() else b""
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("Content-Length", str(len(body)))
        if body:
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        else:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def requests(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests = []
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server.requests
    server.shutdown()


def load(spec):
    return subprocess.check_output([LOADER, spec], text=True)


def in_python(code):
    """huggingface_hub reads the environment when it is imported, so it needs a new process."""
    command = [sys.executable, "-c", f"import huggingface_hub as hub\n{code}"]
    return subprocess.check_output(command, text=True).split()


def files_of(model):
    return sorted(file.name for file in (TINY / model).iterdir())


@pytest.mark.parametrize("model", MODELS)
def test_we_load_what_it_downloaded_without_a_request(requests, model):
    in_python(f"for name in {files_of(model)}: hub.hf_hub_download('owner/{model}', name)")
    requests.clear()
    assert load(f"owner/{model}") == load(TINY / model)
    assert requests == []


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
