"""The decisions that packaging makes."""

import pytest

from distribution.common import PackagingError
from distribution.environment import Environment, Package
from distribution.licences import COMPILED_IN, is_allowed, write_licences
from distribution.wheel import platform_tag


@pytest.mark.parametrize(
    ("licence", "allowed"),
    [
        ("MIT", True),
        ("IJG AND BSD-3-Clause AND Zlib", True),
        ("GPL-2.0-only OR BSD-3-Clause", True),
        ("GPL-3.0-only WITH GCC-exception-3.1", True),
        ("GPL-3.0-only", False),
        ("AGPL-3.0-only", False),
        ("MIT AND GPL-2.0-or-later", False),
        ("GPL-2.0-only AND (ISC OR MIT OR Zlib)", False),
        ("", False),
    ],
)
def test_only_known_licences_are_allowed(licence, allowed):
    assert is_allowed(licence) == allowed


@pytest.mark.parametrize(
    ("licence", "message"),
    [("GPL-2.0-only", r"a would be bundled.*GPL-2\.0-only"), ("MIT", "licence of a is not in")],
)
def test_a_package_without_an_allowed_licence_text_stops_packaging(tmp_path, licence, message):
    environment = Environment(tmp_path)
    environment.packages = {name: Package(name, "1", "0", "MIT", tmp_path) for name in COMPILED_IN}
    with pytest.raises(PackagingError, match=message):
        write_licences([Package("a", "1", "0", licence, tmp_path)], environment, tmp_path)


@pytest.mark.parametrize(
    ("versions", "tag"),
    [
        (["GLIBC_2.2.5", "GCC_4.3.0"], "manylinux_2_17_x86_64"),
        (["GLIBC_2.9", "GLIBC_2.34", "GCC_7.0.0"], "manylinux_2_34_x86_64"),
        (["GLIBC_2.34", "GCC_12.0.0"], "manylinux_2_35_x86_64"),
        (["GLIBC_2.38", "GCC_12.0.0"], "manylinux_2_38_x86_64"),
        (["GLIBC_2.34", "GLIBC_ABI_DT_RELR"], "manylinux_2_36_x86_64"),
        (["GLIBC_2.34", "GLIBC_PRIVATE"], "linux_x86_64"),
        (["GLIBC_2.34", "GCC_99.0.0"], "linux_x86_64"),
    ],
)
def test_the_platform_tag_promises_no_more_than_the_binaries_allow(versions, tag):
    assert platform_tag(versions) == tag
