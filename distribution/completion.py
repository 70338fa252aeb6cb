"""Writes completion scripts for bash, zsh and fish from the program's own help."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from distribution.common import PackagingError, run, write

# The column at which cli/arguments.cc starts descriptions.
_COLUMN = 36
_FLAG = re.compile(r" +(?:(-\w), +)?(--[\w-]+)(?: (\S+))?")


@dataclass(frozen=True)
class Flag:
    names: list[str]
    # As the help shows it, such as FILE or f32|f16. A switch has none.
    value: str
    help: str

    @property
    def choices(self) -> list[str]:
        if "|" not in self.value:
            return []
        return [word for word in self.value.split("|") if re.fullmatch(r"[a-z0-9]+", word)]

    @property
    def takes_path(self) -> bool:
        return self.value.startswith(("DIR", "FILE", "IMAGE", "MODEL"))


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    flags: list[Flag]


def _entries(text: str) -> list[tuple[str, str]]:
    """The two columns of each entry in a help text, with wrapped lines joined."""
    entries: list[tuple[str, str]] = []
    for line in text.splitlines():
        if line.startswith(" " * _COLUMN):
            left, right = entries.pop()
            entries.append((left, f"{right} {line.strip()}".strip()))
        elif line.startswith("  "):
            # A left column that is too wide has the line to itself.
            cut = _COLUMN if line[_COLUMN - 1 : _COLUMN] == " " else len(line)
            entries.append((line[:cut].rstrip(), line[cut:].strip()))
    return entries


def _flags(text: str) -> list[Flag]:
    return [
        Flag([name for name in match.group(1, 2) if name], match[3] or "", description)
        for left, description in _entries(text)
        if (match := _FLAG.match(left))
    ]


def read_commands(program: Path) -> list[Command]:
    """The program itself, without a name, and then each of its commands."""
    text = run(program, "--help")
    commands = [Command("", "", _flags(text))]
    for left, description in _entries(text.partition("SUBCOMMANDS:")[2].partition("\n\n")[0]):
        name = left.strip()
        commands.append(Command(name, description, _flags(run(program, name, "--help"))))
    if len(commands) < 2 or not all(command.flags for command in commands):
        raise PackagingError(f"the help of {program} no longer has the form that completion reads")
    return commands


def bash(commands: list[Command]) -> str:
    values = []
    words = []
    for command in commands[1:]:
        for flag in command.flags:
            if flag.value:
                pattern = "|".join(f"{command.name}:{name}" for name in flag.names)
                action = "return" if flag.takes_path else f"words='{' '.join(flag.choices)}'"
                values.append(f"      {pattern}) {action} ;;")
        names = " ".join(name for flag in command.flags for name in flag.names)
        words.append(f"      {command.name}:*) [[ $word == -* ]] || return; words='{names}' ;;")
    first = [name for flag in commands[0].flags for name in flag.names]
    first += [command.name for command in commands[1:]]
    cases = "\n".join(values + words)
    return f"""\
_layertap() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words=
  # Bash splits --flag=value into three words.
  [[ $word != = ]] || word=
  [[ $previous != = ]] || previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    words='{" ".join(first)}'
  else
    case ${{COMP_WORDS[1]}}:$previous in
{cases}
    esac
  fi
  # Where the function returned before this, bash completes paths.
  compopt +o default 2>/dev/null
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _layertap layertap
"""


def _zsh_flags(command: Command) -> str:
    specs = []
    for flag in command.flags:
        description = re.sub(r"([][:\\])", r"\\\1", flag.help)
        action = "_files" if flag.takes_path else " "
        if flag.choices:
            action = f"({' '.join(flag.choices)})"
        message = flag.value.replace(":", r"\:")
        for name in flag.names:
            joined = "=" if name.startswith("--") else "+"
            repeat = "*" if "repeated" in flag.help else ""
            spec = f"{repeat}{name}{joined}[{description}]:{message}:{action}"
            specs.append(shlex.quote(spec if flag.value else f"{name}[{description}]"))
    return " \\\n      ".join(specs)


def zsh(commands: list[Command]) -> str:
    names = " ".join(shlex.quote(f"{command.name}:{command.help}") for command in commands[1:])
    cases = "\n".join(
        f"  {command.name}) _arguments -s -S '*:file:_files' \\\n      {_zsh_flags(command)} ;;"
        for command in commands[1:]
    )
    return f"""\
#compdef layertap
if ((CURRENT == 2)); then
  local -a names=({names})
  _describe command names || _arguments {_zsh_flags(commands[0])}
  return
fi
shift words
((CURRENT--))
case $words[1] in
{cases}
esac
"""


def fish(commands: list[Command]) -> str:
    def quote(text: str) -> str:
        return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"

    lines = []
    start = "complete -c layertap -n"
    for command in commands:
        condition = "__fish_use_subcommand"
        if command.name:
            lines.append(f"{start} {condition} -f -a {command.name} -d {quote(command.help)}")
            condition = quote(f"__fish_seen_subcommand_from {command.name}")
        for flag in command.flags:
            options = [f"-l {n[2:]}" if n.startswith("--") else f"-s {n[1]}" for n in flag.names]
            if flag.value:
                options.append("-r" if flag.takes_path else "-x")
            if flag.choices:
                options.append(f"-a {quote(' '.join(flag.choices))}")
            lines.append(f"{start} {condition} {' '.join(options)} -d {quote(flag.help)}")
    return "\n".join(lines) + "\n"


def write_completions(program: Path, share: Path) -> None:
    """Writes each script where its shell looks below a `share` folder."""
    commands = read_commands(program)
    write(share / "bash-completion/completions/layertap", bash(commands))
    write(share / "zsh/site-functions/_layertap", zsh(commands))
    write(share / "fish/vendor_completions.d/layertap.fish", fish(commands))
