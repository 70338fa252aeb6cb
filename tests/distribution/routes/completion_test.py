"""The archive's completion scripts, in the real shells."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from tests.distribution.routes.outside import TOOLS, run

START = {
    "bash": 'source "$SHARE/bash-completion/completions/layertap"',
    "zsh": 'fpath+=("$SHARE/zsh/site-functions"); autoload compinit; compinit -u -D',
}


def typed(shell, line, prefix):
    """The last word that the program gets after `line`, Tab and Enter in a terminal."""
    terminal, inside = pty.openpty()
    command = ["bash", "--norc", "-i"] if shell == "bash" else [TOOLS / "zsh", "-fi"]
    env = os.environ | {"SHARE": str(prefix / "share"), "TERM": "dumb", "HOME": str(Path.cwd())}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], inside)
    process = subprocess.Popen(command, env=env, start_new_session=True, **streams)
    screen = ""

    def wait_for(pattern):
        nonlocal screen
        while not (found := re.search(pattern, screen)):
            assert select.select([terminal], [], [], 60)[0], screen
            screen += os.read(terminal, 4096).decode()
        return found

    try:
        program = """layertap() { printf 'got<%s>\\n' "${@: -1}"; }"""
        os.write(terminal, f"{START[shell]}; {program}; PS1=ready$((1+1))\n".encode())
        wait_for("ready2")
        screen = ""
        os.write(terminal, f"{line}\t\n".encode())
        return wait_for("got<(.*)>")[1]
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(inside)


def offered_by_fish(line, prefix):
    script = prefix / "share/fish/vendor_completions.d/layertap.fish"
    code = "function layertap; end; source $argv[1]; complete -C $argv[2]"
    lines = run(TOOLS / "fish", "--no-config", "-c", code, script, line).splitlines()
    return [line.split("\t")[0] for line in lines]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("ext", "extract"),
        ("--vers", "--version"),
        ("extract --output-d", "--output-dtype"),
        ("bench model --prof", "--profile"),
        ("extract model --format parq", "parquet"),
        ("extract model --format=safe", "--format=safetensors"),
        ("extract model photos/astro", "photos/astronaut.jpg"),
        ("nodes model --weights CMakeL", "CMakeLists.txt"),
    ],
)
def test_a_word_is_completed(prefix, shell, line, word):
    if shell == "fish":
        assert offered_by_fish(f"layertap {line}", prefix)[0] == word
    else:
        assert typed(shell, f"layertap {line}", prefix) == word


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("line", ["nodes --overw", "extract --threads CMakeL"])
def test_what_does_not_fit_is_not_offered(prefix, shell, line):
    assert typed(shell, f"layertap {line}", prefix) == line.split()[-1]


def test_every_flag_in_the_help_is_offered(prefix):
    for command in ("extract", "nodes", "export", "bench", "draw", "view"):
        text = run(prefix / "bin/layertap", command, "--help")
        flags = re.findall(r"(?m)^ .{11}(--[\w-]+)", text)
        assert len(flags) > 3
        assert sorted(offered_by_fish(f"layertap {command} --", prefix)) == sorted(flags)
