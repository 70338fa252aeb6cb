"""Another workspace, made of the lines in docs/install.md."""

import re
from pathlib import Path

import numpy as np
import pytest

from distribution.common import ROOT
from tests.distribution.routes.outside import BUILD_PREFIX, MODEL, TAPS, read_features, run

# This halves the time. The CPU's kernels keep the flags that a user gets.
UNOPTIMISED = "--per_file_copt=.*,-kernels/cpu/@-O0"


@pytest.fixture
def bazel(tmp_path_factory):
    """Bazel itself, and not ./bazelw."""
    workspace, build = re.findall(
        r"(?s)```starlark\n(.*?)```", (ROOT / "docs/install.md").read_text()
    )
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    Path("WORKSPACE").write_text(workspace.replace("URL", ROOT.as_uri()).replace("COMMIT", commit))
    Path("BUILD.bazel").write_text(build)
    startup = [
        BUILD_PREFIX / "bin/bazel-real",
        f"--install_base={next(BUILD_PREFIX.glob('share/bazel/install/*/'))}",
        f"--output_base={tmp_path_factory.mktemp('bazel')}",
        "--batch",
    ]
    # These spare Bazel the downloads of its own rules, and let it see a cache folder under /tmp.
    offline = ["--noenable_bzlmod", "--noincompatible_sandbox_hermetic_tmp"]
    offline += [f"--override_repository={s.name}={s}" for s in ROOT.glob("third_party/stubs/*")]
    cache = f"--disk_cache={BUILD_PREFIX.parent}/bazel-cache"
    env = {"JAVA_HOME": BUILD_PREFIX / "lib/jvm", "LAYERTAP_PREFIX": None}
    return lambda *arguments: run(*startup, "build", *offline, cache, *arguments, env=env)


def test_a_program_compiles_against_the_dependency(bazel):
    # Generated code is what finds its headers differently in another workspace.
    schemas = ["@layertap//models/onnx:schema", "@layertap//proto:manifest"]
    # So do the files of a joined source, which must not be taken for this workspace's own.
    Path("core").mkdir()
    Path("core/text.cc").write_text("#error This is not Layertap's file.\n")
    joined = "@layertap//core:base"
    bazel("--output_groups=compilation_outputs", UNOPTIMISED, "//:main", joined, *schemas)
    assert list(Path("bazel-bin/_objs/main").glob("main*.o"))
    assert len(list(Path("bazel-bin/external/layertap").rglob("*.pb*.o"))) == len(schemas)


@pytest.mark.slow
def test_the_program_and_the_command_run_the_main_job(bazel, expected):
    bazel("--keep_going", UNOPTIMISED, "//:main", "@layertap//cli:layertap")
    run("bazel-bin/main", MODEL, "photos", "linked")
    command = ["bazel-bin/external/layertap/cli/layertap", "extract", MODEL, "photos", *TAPS]
    run(*command, "--devices=cpu", "--format=parquet", "-o", "command")
    for folder in ("linked", "command"):
        for name, values in read_features(folder).items():
            error = np.linalg.norm(values - expected[name]) / np.linalg.norm(expected[name])
            assert error < 1e-6
