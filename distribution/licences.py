"""Checks the licences of what is bundled, and collects their texts."""

import json
from collections.abc import Iterable
from pathlib import Path

from distribution.common import PackagingError, write
from distribution.environment import Environment, Package

# Headers and schemas that end up in Layertap's own binaries.
COMPILED_IN = ("cli11", "nlohmann_json", "onnx")

_GCC_RUNTIME = "GPL-3.0-only WITH GCC-exception-3.1"
# Each may be shipped with Apache-2.0 code, and puts no terms on the programs that use it.
_ALLOWED = {
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "HPND",
    "IJG",
    "ISC",
    "LGPL-2.1-only",
    "LGPL-2.1-or-later",
    "MIT",
    "Zlib",
    "bzip2-1.0.6",
    "curl",
    "zlib-acknowledgement",
    _GCC_RUNTIME,
}

_INTRODUCTION = """\
# Third-party software

Layertap comes with these packages, as conda-forge built them. Each folder here has one package's
licences. Its recipe, which names its exact source, is in the conda-forge package of that version
and build.

The libraries were stripped, and their sonames, search paths and symbol names were changed. Those
under the LGPL keep their symbols: to use your own build of one, put it in the place of the file in
lib/layertap. The certificates are Mozilla's, under the MPL 2.0 (https://mozilla.org/MPL/2.0/).

| Package | Version | Build | Licence | Home |
|---|---|---|---|---|
"""


def is_allowed(expression: str) -> bool:
    """An unknown licence is not allowed, and nor is an expression with parentheses."""
    return "(" not in expression and any(
        _ALLOWED.issuperset(choice.split(" AND ")) for choice in expression.split(" OR ")
    )


def _texts(package: Package, environment: Environment) -> dict[Path, Path]:
    """The files, by the names that they are to have."""
    if package.licence == _GCC_RUNTIME:
        # GCC's packages have the exception, but not the licence that it amends.
        exception = environment.prefix / "share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION"
        return {Path(exception.name): exception} | _texts(
            environment.packages["readline"], environment
        )
    folder = package.unpacked / "info/licenses"
    texts = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    if package.name == "pcre2":
        # The file that its package gives as the licence only points to this one.
        texts[Path("LICENCE.md")] = environment.prefix / "share/doc/pcre2/LICENCE.md"
    if not texts:
        raise PackagingError(
            f"the licence of {package.name} is not in {folder}. If conda's cache was cleaned, "
            f"delete {environment.prefix} and try again"
        )
    return texts


def write_licences(packages: Iterable[Package], environment: Environment, folder: Path) -> None:
    """Adds COMPILED_IN to `packages`, and fails if one of them may not be shipped."""
    index = _INTRODUCTION
    everything = {*packages, *(environment.packages[name] for name in COMPILED_IN)}
    for package in sorted(everything, key=lambda package: package.name):
        if not is_allowed(package.licence):
            raise PackagingError(
                f"{package.name} would be bundled, but its licence ({package.licence or 'none'}) "
                "is not among those in distribution/licences.py"
            )
        for name, file in _texts(package, environment).items():
            write(folder / package.name / name, file.read_bytes())
        home = json.loads((package.unpacked / "info/about.json").read_text()).get("home", "")
        row = (package.name, package.version, package.build, package.licence, home)
        index += f"| {' | '.join(row)} |\n"
    write(folder / "README.md", index)
