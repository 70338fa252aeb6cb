"""Writes data/text/unicode_tables.inc by asking the `tokenizers` package about each code point.

Its parts were built from several versions of Unicode, some as old as 8, and a model has learnt the
ids that they give.
"""

import textwrap
from collections.abc import Callable
from pathlib import Path

import tokenizers
from tokenizers import normalizers, pre_tokenizers

TARGET = Path(__file__).parents[2] / "data/text/unicode_tables.inc"

_OFF = {"clean_text": False, "handle_chinese_chars": False, "lowercase": False}
_clean = normalizers.BertNormalizer(**_OFF | {"clean_text": True}).normalize_str
_unaccent = normalizers.BertNormalizer(**_OFF, strip_accents=True).normalize_str
_unmark = normalizers.StripAccents().normalize_str
_nfd = normalizers.NFD().normalize_str
_nfkd = normalizers.NFKD().normalize_str
_at_punctuation = pre_tokenizers.Punctuation().pre_tokenize_str
_at_digits = pre_tokenizers.Digits().pre_tokenize_str


def _takes_part_in_normal_forms(c: str) -> bool:
    # These two marks have the highest and the lowest combining class, so any mark moves past one.
    return any(_nfkd(text) != text for text in ("\u0345" + c, c + "\u0334"))


TABLES: dict[str, Callable[[str], bool]] = {
    "kControls": lambda c: not _clean(c),
    "kMarks": lambda c: not _unmark(c),
    "kNonspacingMarks": lambda c: _nfd(c) == c and not _unaccent(c),
    "kNumbers": lambda c: len(_at_digits("a" + c)) == 2,
    "kPunctuation": lambda c: len(_at_punctuation("a" + c)) == 2,
    "kInNormalForms": _takes_part_in_normal_forms,
}


def edges(has: Callable[[str], bool]) -> list[int]:
    """The code points at which the answer changes, starting from no."""
    found: list[int] = []
    for point in range(0x110000):
        if (not 0xD800 <= point < 0xE000 and has(chr(point))) != len(found) % 2:
            found.append(point)
    return found


def main() -> None:
    text = (
        "// Written by tools/references/unicode_tables.py from tokenizers "
        f"{tokenizers.__version__}.\n"
        "// Each table has the start of a range, the code point after its end, and so on.\n"
        "// clang-format off\n"
    )
    for name, has in TABLES.items():
        numbers = textwrap.fill(", ".join(map(hex, edges(has))), 100)
        text += f"constexpr char32_t {name}[] = {{\n{numbers}}};\n"
    TARGET.write_text(text)


if __name__ == "__main__":
    main()
