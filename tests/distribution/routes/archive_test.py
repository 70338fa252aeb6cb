"""The archive, unpacked into a path with spaces."""

import os
import re
import shlex
import shutil
import ssl
from pathlib import Path

import pytest

from distribution.archive import PUBLIC_HEADERS
from distribution.common import ROOT, version
from tests.distribution.routes.outside import (
    BUILD_PREFIX,
    CERTIFICATE_VARIABLES,
    MODEL,
    TAPS,
    TOOLS,
    assert_cuda_backend_answers,
    assert_same_features,
    assert_self_contained,
    elsewhere,
    run,
)


def pkg_config(prefix, *arguments, program=TOOLS / "pkgconf"):
    env = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    return shlex.split(elsewhere(program, *arguments, "layertap", env=env))


def test_the_build_is_really_hidden():
    assert elsewhere("find", BUILD_PREFIX, ROOT, "-mindepth", "1") == ""


@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_the_command_runs_the_main_job_through_a_link(prefix, expected, kind):
    Path("link").symlink_to(prefix / "bin/layertap")
    assert elsewhere("./link", "--version") == f"layertap {version()}\n"
    elsewhere(
        "./link", "extract", MODEL, "photos", *TAPS, "--devices=cpu", "--format", kind, "-o", "out"
    )
    assert_same_features("out", expected)


def test_a_download_trusts_the_systems_certificates(prefix):
    env = dict.fromkeys(CERTIFICATE_VARIABLES) | {"HF_HUB_CACHE": Path("hub").absolute()}
    nodes = elsewhere(prefix / "bin/layertap", "nodes", "timm/resnet18.a1_in1k", env=env)
    assert "layer4.1.conv2" in nodes
    assert list(Path("hub").rglob("model.safetensors"))


def test_a_machine_without_certificates_uses_the_bundled_ones(prefix, secure_hub):
    shutil.copytree(prefix, "copy", copy_function=os.link)
    bundle = Path("copy/lib/layertap/cacert.pem")
    assert len(ssl.create_default_context(cafile=bundle).get_ca_certs()) > 100
    env = dict.fromkeys(CERTIFICATE_VARIABLES) | {
        "HF_ENDPOINT": secure_hub.url,
        "HF_HUB_CACHE": Path("hub").absolute(),
        "no_proxy": "127.0.0.1",
    }

    def ask():
        command = ["copy/bin/layertap", "nodes", "some/model"]
        return elsewhere(*command, hide=["/etc/ssl", "/etc/pki"], env=env, status=1)

    assert "certificate" in ask()
    assert secure_hub.paths == []
    bundle.unlink()
    shutil.copy(secure_hub.certificate, bundle)
    assert "certificate" not in ask()
    assert "/some/model/" in secure_hub.paths[0]


def test_a_cmake_project_runs_the_main_job(prefix, expected):
    # Without a build type there is no NDEBUG, unlike in Layertap's own build.
    ninja = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={TOOLS}/ninja"]
    elsewhere(TOOLS / "cmake", "-B", "build", *ninja, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"layertap {version()}" in elsewhere(TOOLS / "cmake", "--build", "build")
    elsewhere("build/main", MODEL, "photos", "out")
    assert_same_features("out", expected)


def test_cmake_accepts_only_versions_that_it_can_stand_in_for(prefix):
    major = int(version().split(".")[0])
    wanted = {
        "": 1,
        f"{major}": 1,
        f"{version()} EXACT": 1,
        f"{major}.999": 0,
        f"{major + 1}": 0,
        f"0...{major + 1}": 1,
        f"0...<{version()}": 0,
    }
    lines = ["cmake_minimum_required(VERSION 3.19)", "project(versions CXX)"]
    for request in wanted:
        lines += [f"find_package(Layertap {request} QUIET)", 'message(STATUS "=${Layertap_FOUND}")']
    Path("CMakeLists.txt").write_text("\n".join(lines))
    ninja = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={TOOLS}/ninja"]
    log = run(TOOLS / "cmake", "-B", "build", *ninja, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert list(map(int, re.findall(r"-- =(\d)", log))) == list(wanted.values())


def test_a_pkg_config_program_runs_the_main_job_with_its_own_zlib(prefix, expected):
    assert pkg_config(prefix, "--modversion") == [version()]
    # A program's own functions come first in the global scope. Reading a PNG must not call these.
    names = ["inflate", "png_read_info", "jpeg_read_header", "XXH3_128bits"]
    Path("own.cc").write_text(
        "".join(f'extern "C" void {n}() {{ __builtin_trap(); }}' for n in names)
    )
    flags = pkg_config(prefix, "--cflags", "--libs")
    elsewhere("g++", "-std=c++20", "-rdynamic", "main.cc", "own.cc", *flags, "-o", "main")
    elsewhere("./main", MODEL, "photos", "out")
    assert_same_features("out", expected)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="this machine has no pkg-config")
def test_the_machines_own_pkg_config_keeps_a_path_with_spaces_whole(prefix):
    flags = pkg_config(prefix, "--cflags", "--libs", program="pkg-config")
    assert flags == pkg_config(prefix, "--cflags", "--libs")


def test_the_headers_are_the_documented_ones_and_the_builder_links(prefix):
    table = (ROOT / "docs/defining-models.md").read_text().partition("## Public headers")[2]
    documented = re.findall(r"`([\w/]+\.h)`", table)
    assert len(documented) > 10
    include = prefix / "include/layertap"
    installed = {str(path.relative_to(include)) for path in include.rglob("*.h")}
    assert {name for name in installed if not name.startswith("abseil/")} == set(documented)
    includes = "".join(f'#include "layertap/{header}"\n' for header in PUBLIC_HEADERS)
    Path("all.cc").write_text(includes + (ROOT / "examples/custom_model.cc").read_text())
    flags = pkg_config(prefix, "--cflags", "--libs")
    elsewhere("g++", "-std=c++20", "-Wall", "-Werror", "all.cc", *flags, "-o", "all")
    assert "blocks.1:mean [" in elsewhere("./all", "cpu:0,cpu:1")


def test_it_holds_every_library_that_it_needs_and_their_licences(prefix):
    assert_self_contained(prefix, prefix / "share/doc/layertap/third-party")


def test_the_library_exports_only_its_namespace(prefix):
    symbols = run("nm", "-D", "--defined-only", "-j", prefix / f"lib/liblayertap.so.{version()}")
    assert "LoadModel" in symbols
    assert [name for name in symbols.split() if not re.match(r"_Z[A-Z]+8layertap", name)] == []


def test_the_cuda_library_is_found_and_loaded(prefix):
    if not (prefix / "lib/liblayertap_cuda.so").exists():
        pytest.skip("this machine cannot build the CUDA backend")
    assert_cuda_backend_answers(prefix / "bin/layertap", "bench", MODEL, "--devices=cuda")
