"""Runs commands as a user would, on a machine that has neither the checkout nor its environment."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

from distribution.common import ROOT
from distribution.environment import build_environment

# The test environment's programs, such as cmake and fish.
TOOLS = Path(sys.executable).parent
MODEL = "timm/resnet50.a1_in1k"
TAPS = ["-t", "mid=layer3:mean", "-t", "last=layer4:mean"]
BUILD_PREFIX = build_environment().prefix
CERTIFICATE_VARIABLES = ["SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]

_HIDE = """
while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done
shift
exec "$@"
"""


def run(*command, status=0, env=None, **options):
    """Returns stdout, or stderr where a failure is expected. None in `env` removes a variable."""
    variables = {k: str(v) for k, v in (os.environ | (env or {})).items() if v is not None}
    result = subprocess.run(command, capture_output=True, text=True, env=variables, **options)
    assert result.returncode == status, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stderr if status else result.stdout


def elsewhere(*command, hide=(), **options):
    """As `run`, in a mount namespace in which all that the build used is empty."""
    hidden = [(ROOT / "bazel-out").resolve(), BUILD_PREFIX, ROOT, *hide]
    namespace = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*namespace, "true"]).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    hiding = ["sh", "-c", _HIDE, "sh", *filter(os.path.isdir, hidden), "--"]
    return run(*namespace, *hiding, *command, **options)


def read_features(folder):
    table = Path(folder, "features.parquet")
    if table.exists():
        columns = pyarrow.parquet.read_table(table).to_pydict()
        return {name: np.float32(columns[name]) for name in ("mid", "last")}
    return {name: np.load(Path(folder, f"{name}.npy")) for name in ("mid", "last")}


def assert_same_features(folder, expected):
    """The CPU gives the same bytes for the same object files, however they were installed."""
    for name, values in read_features(folder).items():
        np.testing.assert_array_equal(values, expected[name], strict=True)


def binaries(folder):
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in files if file.read_bytes().startswith(b"\x7fELF")]


def assert_self_contained(folder, licences):
    """Each library comes from `folder` or glibc, and its package's licence is in `licences`."""
    system = {"libc", "libdl", "libgcc_s", "libm", "libpthread", "libresolv", "librt", "libutil"}
    files = binaries(folder)
    own = {file.name for file in files}
    environment = build_environment()
    for file in files:
        assert os.fsencode(BUILD_PREFIX) not in file.read_bytes(), file
        lines = run("readelf", "-d", file).splitlines()
        for name in (line.split("[")[1].rstrip("]") for line in lines if "(NEEDED)" in line):
            nvidia = file.name == "liblayertap_cuda.so" and name.startswith("libcu")
            assert name in own or name.split(".")[0] in {*system, "ld-linux-x86-64"} or nvidia
        if file.parent == folder / "lib/layertap":
            original = BUILD_PREFIX / "lib" / re.sub(r"-[0-9a-f]{8}\.so", ".so", file.name)
            texts = (licences / environment.owner(original).name).rglob("*")
            assert any(text.is_file() and text.stat().st_size > 400 for text in texts), file
    assert len(files) > 100


def assert_cuda_backend_answers(*command):
    """With an empty stand-in for the driver, the refusal must come from inside the backend."""
    run("g++", "-shared", "-x", "c++", "/dev/null", "-o", "libcuda.so.1")
    search = f"{Path.cwd()}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    message = elsewhere(*command, env={"LD_LIBRARY_PATH": search}, status=1)
    assert "driver" in message
    assert not re.search("cannot be loaded|is neither in", message), message
