"""Texts that are hard to tokenize, and the comparison of tests/text/tokens_tool with a peer."""

import array
import random
import struct
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

NO_LIMIT = 2**31 - 1

_PROSE = """
the The a of and in cat cats Hello world tokenizer unbelievably running I'm don't we'll IT'S
they've 1 12 1000 2000000 3.14 1/2 ... ---- ==== !!! ?! <a> (x) #1 @me e-mail snake_case a.b/c?d=e
café naïve Ångström İstanbul straße ΟΔΟΣ ΣΑΣ. Привет 中文 日本語。 한국어 مرحبا नमस्ते ภาษาไทย
\ufb01ne \uff21\uff22 ㍿ ½ ² Ⅷ 😀 👩\u200d💻 🇩🇪 ❤\ufe0f e\u0301 a\u0323\u0302 a\u0302\u0323
\u1112\u1161\u11ab \uff76\uff9e \u0301 \u0344 \ufdfa ▁ ▁x Ġ \u017f '\u017f aaaaaaa abababab zzzzzzzz
"""
WORDS = _PROSE.split()
_BLANKS = [" "] * 12 + [""] * 3 + ["  ", "     ", "\r\n", "\n\n", " \n ", *"\n\t\xa0\u3000"]
_CONTROLS = "\0\x01\x04\x1c\x7f\x85\xad\u180e\u200b\u2028\ufeff\ufffd\ue000"


class Encoded(NamedTuple):
    ids: list[int]
    # None where the peer has none.
    spans: list[tuple[int, int]] | None
    cut: bool = False


def random_texts(
    seed: int, count: int, tokens: Sequence[str] = (), words: int = 12, odd: bool = True
) -> list[str]:
    """Of up to so many words. With `odd`, they have controls and any other character too."""
    rng = random.Random(seed)

    def word() -> str:
        kind = rng.random()
        if kind < 0.08 and tokens:
            return rng.choice(tokens)
        if kind < 0.2:
            return "".join(rng.choices("aeinst01.-", k=rng.choice([2, 5, 9, 101])))
        if kind < 0.25 and odd:
            return rng.choice(_CONTROLS)
        if kind < 0.35 and odd:
            start = rng.choice([0, 0x300, 0x900, 0x1100, 0x1E00, 0x2000, 0x3000, 0xFB00, 0x1F300])
            return "".join(chr(start + rng.randrange(0x300)) for _ in range(rng.randint(1, 4)))
        return rng.choice(WORDS)

    return [
        "".join(rng.choice(_BLANKS) + word() for _ in range(rng.randint(0, words)))[
            rng.randrange(2) :
        ]
        + rng.choice(["", "", *_BLANKS[-10:]])
        for _ in range(count)
    ]


def code_point_texts(form: str, every: bool) -> list[str]:
    """`form` with each code point for {0}. Without `every`, the empty planes are sampled."""
    points = [
        form.format(chr(point))
        for point in range(0x110000)
        if not 0xD800 <= point < 0xE000
        and (every or point < 0x34000 or 0xE0000 <= point < 0xE0200 or point % 97 == 0)
    ]
    return ["".join(points[i : i + 64]) for i in range(0, len(points), 64)]


def encode(
    command: Sequence[str | Path],
    texts: Iterable[str | bytes],
    max_tokens: int = NO_LIMIT,
    keep_end: bool = False,
) -> tuple[tuple[int, ...], list[Any]]:
    """The tool's first answer, and an Encoded or a message for each text."""
    raw = (text.encode() if isinstance(text, str) else text for text in texts)
    request = b"".join(struct.pack("3i", max_tokens, keep_end, len(text)) + text for text in raw)
    done = subprocess.run(command, input=request, capture_output=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.decode()}")
    out, at = done.stdout, 12
    answers: list[Any] = []
    while at < len(out):
        count, second = struct.unpack_from("2i", out, at)
        body = out[at + 8 : at + 8 + (second if count < 0 else 12 * count)]
        at += 8 + len(body)
        if count < 0:
            answers.append(body.decode())
            continue
        numbers = array.array("i", body).tolist()
        spans = list(zip(numbers[count::2], numbers[count + 1 :: 2], strict=True))
        answers.append(Encoded(numbers[:count], spans, bool(second)))
    return struct.unpack_from("3i", out), answers


def by_tokenizers(tokenizer: Any, texts: list[str], spans: bool = True) -> list[Encoded]:
    encodings = (tokenizer.encode_batch if spans else tokenizer.encode_batch_fast)(texts)
    return [Encoded(e.ids, e.offsets if spans else None, bool(e.overflowing)) for e in encodings]


def by_transformers(tokenizer: Any, texts: list[str], spans: bool = True) -> list[Encoded]:
    spans = spans and tokenizer.is_fast
    batch = tokenizer(texts, return_offsets_mapping=spans, return_attention_mask=False)
    offsets = batch["offset_mapping"] if spans else [None] * len(texts)
    return [Encoded(*pair) for pair in zip(batch["input_ids"], offsets, strict=True)]


def differences(texts: Sequence[str], ours: Sequence[Any], theirs: Sequence[Encoded]) -> list[str]:
    found = []
    for text, mine, peer in zip(texts, ours, theirs, strict=True):
        if isinstance(mine, str):
            found.append(f"{text[:200]!a}: {mine}")
        elif mine.ids != peer.ids or mine.cut != peer.cut or peer.spans not in (None, mine.spans):
            a, b = (list(zip(e.ids, e.spans or mine.spans, strict=False)) for e in (mine, peer))
            at = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))
            start = max(0, a[min(at, len(a) - 1)][1][0] - 8) if a else 0
            found.append(
                f"{text[start : start + 40]!a} from {start}: {a[at : at + 4]} != {b[at : at + 4]}"
            )
    return found


def compare(
    command: Sequence[str | Path],
    peer: Callable[[list[str], bool], list[Encoded]],
    tokens: Sequence[str],
    count: int,
    drops_characters: bool = False,
) -> list[str]:
    """On `count` plain texts and as many odd ones.

    `tokenizers` shifts the spans after a character that a character map deletes at the start, or
    that BPE has no token for. With `drops_characters`, only the ids of the odd texts are compared.
    """
    plain, odd = random_texts(1, count, tokens, odd=False), random_texts(2, count, tokens)
    theirs = peer(plain, True) + peer(odd, not drops_characters)
    return differences(plain + odd, encode(command, plain + odd)[1], theirs)
