"""The Python package, as pip installs it."""

import re
import sys
from pathlib import Path

import pytest

from distribution.common import ROOT, version
from tests.distribution.routes.outside import (
    MODEL,
    TAPS,
    assert_cuda_backend_answers,
    assert_same_features,
    assert_self_contained,
    binaries,
    elsewhere,
    run,
)

MAIN_JOB = f"""
import pathlib, numpy, layertap
extractor = layertap.Extractor(
    layertap.load("{MODEL}"), {{"mid": "layer3:mean", "last": "layer4:mean"}}, devices="cpu")
pathlib.Path("out").mkdir()
photos = sorted(pathlib.Path("photos").glob("*.[jp][pn]g"))
for name, values in extractor(photos).items():
    numpy.save(f"out/{{name}}.npy", values)
"""

# Work that reaches each neighbour's copy of protobuf or Arrow, and its C++ exceptions.
USES = {
    "onnx": """
graph = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 13]>
    g (float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }''')
onnx.checker.check_model(graph, full_check=True)
onnx.save(graph, "relu.onnx")
assert layertap.Extractor(layertap.load("relu.onnx"), ["y"], devices="cpu")(
    numpy.float32([[-1, 2, -3, 4]]))["y"].tolist() == [[0, 2, 0, 4]]
graph.graph.node[0].op_type = "Nothing"
try:
    onnx.checker.check_model(graph)
    raise SystemExit("onnx raised nothing")
except onnx.checker.ValidationError:
    pass
""",
    "pyarrow.parquet": """
pyarrow.parquet.write_table(pyarrow.table({"x": [1.5, 2.5]}), "x.parquet", compression="zstd")
assert pyarrow.parquet.read_table("x.parquet").to_pydict() == {"x": [1.5, 2.5]}
""",
    "torch": """
assert torch.backends.mkldnn.is_available()
images = torch.ones(2, 8, 64, 64).to_mkldnn()
assert torch.conv2d(images, torch.ones(8, 8, 3, 3)).to_dense().min() == 72
try:
    torch.ones(2) + torch.ones(3)
    raise SystemExit("torch raised nothing")
except RuntimeError:
    pass
""",
}


def new_environment(folder, python, *flags):
    run(python, "-m", "venv", *flags, folder)
    return folder / "bin/python"


def assert_works_beside(python, neighbours, layertap_first, expected, preamble=""):
    imports = ["layertap", *neighbours] if layertap_first else [*neighbours, "layertap"]
    uses = "".join(USES[name] for name in neighbours)
    script = f"{preamble}\nimport numpy, {', '.join(imports)}\n{uses}{MAIN_JOB}{uses}"
    elsewhere(python, "-I", "-c", script)
    assert_same_features("out", expected)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT)
    (file,) = folder.iterdir()
    return file


@pytest.fixture(scope="session")
def python(wheel, tmp_path_factory):
    """With the wheel and its neighbours from PyPI."""
    python = new_environment(tmp_path_factory.mktemp("pypi") / "my environment", sys.executable)
    run(python, "-m", "pip", "install", "--no-compile", wheel, "onnx", "pyarrow")
    return python


@pytest.fixture(scope="session")
def package(python):
    return next(python.parent.parent.glob("lib/*/site-packages/layertap"))


def beside_conda(wheel, folder, python):
    python = new_environment(folder, python, "--system-site-packages", "--without-pip")
    run(python, "-m", "pip", "install", "--no-index", wheel)
    return python


@pytest.fixture(scope="session")
def conda_python(wheel, tmp_path_factory):
    """Its onnx and pyarrow load the very libraries of which the wheel has copies."""
    return beside_conda(wheel, tmp_path_factory.mktemp("conda"), sys.executable)


@pytest.fixture(scope="session")
def conda_torch_python(wheel, tmp_path_factory):
    python = run(ROOT / "tools/peer_python", "-c", "import sys; print(sys.executable)").strip()
    return beside_conda(wheel, tmp_path_factory.mktemp("peers"), python)


def test_the_command_runs_the_main_job(python, expected):
    command = python.with_name("layertap")
    assert elsewhere(command, "--version") == f"layertap {version()}\n"
    job = ["extract", MODEL, "photos", *TAPS, "--devices=cpu", "--format=parquet", "-o", "out"]
    elsewhere(command, *job)
    assert_same_features("out", expected)


@pytest.mark.parametrize("layertap_first", [True, False])
@pytest.mark.parametrize("interpreter", ["python", "conda_python"])
def test_it_works_beside_onnx_and_pyarrow(request, interpreter, layertap_first, expected):
    # The worst case: whatever is imported first offers its symbols to all that follows.
    preamble = "import os, sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"
    python = request.getfixturevalue(interpreter)
    assert_works_beside(python, ["onnx", "pyarrow.parquet"], layertap_first, expected, preamble)


@pytest.mark.slow
@pytest.mark.parametrize("layertap_first", [True, False])
def test_it_works_beside_torch_from_pypi(python, layertap_first, expected):
    run(python, "-m", "pip", "install", "--no-compile", "torch")
    assert_works_beside(python, list(USES), layertap_first, expected)


@pytest.mark.slow
@pytest.mark.parametrize("layertap_first", [True, False])
def test_it_works_beside_torch_from_conda(conda_torch_python, layertap_first, expected):
    assert_works_beside(conda_torch_python, ["torch", "onnx"], layertap_first, expected)


def test_it_hides_its_symbols(package):
    visible = set()
    for file in binaries(package):
        # The two libraries under the LGPL keep theirs, and the program is a process of its own.
        if not file.name.startswith(("libiconv-", "libkeyutils-", "layertap")):
            lines = run("nm", "-D", "--defined-only", "-P", file).splitlines()
            visible |= {line.split()[0].split("@")[0] for line in lines if line.split()[1] != "A"}
    visible = {name for name in visible if not name.endswith(".layertap")}
    # The linker gives each library its own _init and _fini, which nothing looks up.
    assert visible - {"_init", "_fini", "LayertapCudaV1"} == {"PyInit__native", "LayertapParquetV4"}


def test_it_holds_its_libraries_licences_types_and_completion(package, python):
    assert_self_contained(package, package / "third-party")
    assert (package / "py.typed").exists()
    assert (package / "_native.pyi").exists()
    assert (python.parent.parent / "share/zsh/site-functions/_layertap").exists()


def test_the_platform_tag_covers_what_the_binaries_ask_of_glibc(wheel, package):
    asked = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-p", *binaries(package)))
    (promised,) = re.findall(r"-cp312-cp312-manylinux_2_(\d+)_x86_64", wheel.name)
    assert max(map(int, asked)) <= int(promised)


def test_the_cuda_library_is_found_and_loaded(package, python):
    if not (package / "lib/liblayertap_cuda.so").exists():
        pytest.skip("this machine cannot build the CUDA backend")
    assert_cuda_backend_answers(python.with_name("layertap"), "bench", MODEL, "--devices=cuda")
    extractor = f"layertap.Extractor(layertap.load('{MODEL}'), ['layer1'], devices='cuda')"
    assert_cuda_backend_answers(python, "-I", "-c", f"import layertap; {extractor}")


@pytest.mark.slow
def test_pip_installs_from_a_git_url_for_the_machines_own_python(expected):
    python = new_environment(Path("environment").absolute(), "python3")
    run(python, "-m", "pip", "install", f"git+{ROOT.as_uri()}")
    elsewhere(python, "-I", "-c", MAIN_JOB)
    assert_same_features("out", expected)
    command = python.with_name("layertap")
    elsewhere(command, "extract", MODEL, "photos", *TAPS, "--devices=cpu", "-o", "command")
    assert_same_features("command", expected)
