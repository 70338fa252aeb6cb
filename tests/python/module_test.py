"""The package as a whole: its stub, its names, its symbols and its command."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import layertap
from layertap import _native

from tests.job import harness as h
from tests.python.support import ROOT

PACKAGE = ROOT / "python/layertap"


def declared(body, prefix=""):
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from declared(node.body, node.name + ".")
        elif isinstance(node, ast.FunctionDef):
            yield prefix + node.name, ast.unparse(node)
        elif isinstance(node, ast.AnnAssign):
            yield prefix + node.target.id, ast.unparse(node.annotation)


def found(scope, prefix=""):
    for name, value in vars(scope).items():
        if hasattr(value, "__nb_signature__"):
            [(signature, *_)] = value.__nb_signature__
            signature = re.sub(r"layertap\._native\.|collections\.abc\.", "", signature)
            yield prefix + name, ast.unparse(ast.parse(signature + ": ..."))
        elif isinstance(value, type):
            yield from found(value, name + ".")
        elif not name.startswith("__"):
            yield prefix + name, type(value).__name__


def test_the_stub_has_the_signatures_of_the_module():
    stub = dict(declared(ast.parse((PACKAGE / "_native.pyi").read_text()).body))
    assert "Runner.run_images" in stub
    assert stub == dict(found(_native))


def test_the_public_names_are_those_of_the_manual():
    public = {name for name in dir(layertap) if not name.startswith("_")}
    assert public == {*layertap.__all__, "open"}
    assert public == {
        "Drawing",
        "DryRun",
        "Extractor",
        "Features",
        "GpuArray",
        "Model",
        "Node",
        "Page",
        "Port",
        "Ragged",
        "RayExtractor",
        "Result",
        "draw",
        "extract",
        "from_torch",
        "load",
        "open",
        "view",
    }
    assert layertap.__version__ in h.run([h.LAYERTAP, "--version"]).stdout.split()


def test_the_module_exports_only_its_entry():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", _native.__file__], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__native"]


def test_the_command_is_the_program_inside_the_package():
    shutil.copytree(PACKAGE, "layertap", symlinks=True)
    command = [sys.executable, "-m", "layertap"]
    assert "cannot run" in h.run(command, status=1).stderr
    Path("layertap/bin").mkdir()
    Path("layertap/bin/layertap").symlink_to(h.LAYERTAP)
    assert layertap.__version__ in h.run([*command, "--version"]).stdout
    h.run([*command, "no such command"], status=2)
