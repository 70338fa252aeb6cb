import shutil
import ssl
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from distribution.common import ROOT
from tests.distribution.routes.outside import MODEL, TAPS, TOOLS, read_features, run


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes too long for CI")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("distribution/check --slow runs it")


@pytest.fixture(scope="session")
def expected(tmp_path_factory):
    """The main job's features from the checkout, which tests/models compares with PyTorch."""
    output = tmp_path_factory.mktemp("expected")
    photos = ROOT / "examples/photos"
    run(ROOT / "layertap", "extract", MODEL, photos, *TAPS, "--devices=cpu", "-o", output)
    features = read_features(output)
    assert (features["mid"].shape, features["last"].shape) == ((5, 1024), (5, 2048))
    return features


@pytest.fixture(autouse=True)
def in_a_users_project(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/distribution/consumer", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples/photos", tmp_path / "photos")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """The unpacked archive."""
    archive = run(ROOT / "distribution/build_archive", tmp_path_factory.mktemp("dist")).strip()
    folder = tmp_path_factory.mktemp("unpacked") / "my tools"
    folder.mkdir()
    run("tar", "-xf", archive, "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture
def secure_hub(tmp_path):
    """An HTTPS server on loopback, with a certificate of its own, that has no models."""
    certificate, key = tmp_path / "hub.pem", tmp_path / "hub.key"
    subject = ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(TOOLS / "openssl", "req", "-x509", "-noenc", *subject, "-keyout", key, "-out", certificate)
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            paths.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever).start()
        url = f"https://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(url=url, certificate=certificate, paths=paths)
        server.shutdown()
