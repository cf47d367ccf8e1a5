"""The commands that a unit runs, directly or through shell scripts, and their variables. Nothing is executed."""

from __future__ import annotations

import posixpath
import re
import shlex
from typing import Iterator, Mapping, Sequence

from ....base.frozen import frozen
from ....base.host import Host
from . import shell
from .unit_files import Unit

# Quoted pieces count only at the start of a value. From its first other character, quotes are plain text.
QUOTED = r"""'([^']*)'?|"((?:[^"\\]|\\[\s\S]?)*)"?"""
STATEMENT = re.compile(
    r"[#;][^\r\n]*|(?P<name>[^\s=][^=\r\n]*)"
    rf"(?:(?P<equals>=)[ \t]*(?P<quoted>(?:(?:{QUOTED})[ \t]*)*)(?P<plain>(?:[^\\\r\n]|\\[\s\S]?)*))?"
)
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
WORD_PIECE = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\[\s\S]?)*)\1?|((?:[^\s'"\\]|\\[\s\S]?)+)""")
BRACED = re.compile(r"\$(?:\$|\{(\w+)\})")

START_KEYS = ("ExecStartPre", "ExecStart", "ExecStartPost")
DECLARATIONS = ("export", "local", "readonly", "declare")
MAX_DEPTH = 5
MAX_SCRIPT_SIZE = 256 * 1024
MAX_VALUE_SIZE = 4096

VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
INLINE_FLAG = re.compile("-[a-z]*c")
SHEBANG = re.compile(rf"#!.*\b(?:{'|'.join(shell.SHELLS)})\b")
# The few command substitutions whose result is plain to see.
LOOKUP = re.compile(r"(?:\$\(|`)\s*(?:which|command -v|type -[pP])\s+([\w.-]+)[^()`\n]{0,40}[)`]")
DIRNAME = r"""\$\(dirname (?:-- )?"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)"""
OWN_DIRECTORY = re.compile(rf"""\$\( ?cd [^$\n]{{0,9}}{DIRNAME}[^()\n]{{0,40}}pwd[^()\n]{{0,9}}\)|{DIRNAME}""")


def _quoted(found: re.Match[str]) -> str:
    if found[1] is not None:
        return found[1]
    return re.sub(r'\\(?:(["\\`$])|\n)', r"\1", found[2])


def file_variables(text: str) -> dict[str, str]:
    """The variables of an EnvironmentFile. A line with `export` has no valid name, so it counts for nothing."""
    variables = {}
    for found in STATEMENT.finditer(text):
        if found["equals"] and VARIABLE_NAME.fullmatch(found["name"].rstrip()):
            plain = re.sub(r"\\(?:[\r\n]|\Z|(.))", r"\1", found["plain"].rstrip(" \t"))
            variables[found["name"].rstrip()] = "".join(map(_quoted, re.finditer(QUOTED, found["quoted"]))) + plain
    return variables


def split_value(value: str) -> list[str]:
    """The words that `$NAME` gives: quotes hold a word together and go, and a backslash keeps the next character."""
    words: list[list[str]] = []
    end = -1
    for found in WORD_PIECE.finditer(value):
        if found.start() != end:
            words.append([])
        words[-1].append(re.sub(r"\\([\s\S]?)", r"\1", found[2] or found[3] or ""))
        end = found.end()
    return ["".join(each) for each in words]


def expand_word(word: str, variables: Mapping[str, str], limit: int) -> list[str]:
    """`$NAME` counts only as a whole word, and `${NAME}` is never split. A value is cut at `limit`."""
    if word.startswith("$") and not word.startswith(("${", "$$")):
        return split_value(variables.get(word[1:], "")[:limit])
    return [BRACED.sub(lambda found: variables.get(found[1], "")[:limit] if found[1] else "$", word)[:limit]]


@frozen
class Command:
    argv: tuple[str, ...]
    script: str = ""  # where it stands, unless in the unit itself

    @property
    def program(self) -> str:
        return posixpath.basename(self.argv[0])


def option_values(argv: Sequence[str], *options: str) -> list[str]:
    """Each value that these options get, as `--name=value` or as `--name value`."""
    found = []
    for word, following in zip(argv, (*argv[1:], "")):
        option, joined, value = word.partition("=")
        if option in options:
            found.append(value if joined else following)
    return found


def expand(words: Sequence[str], variables: dict[str, str]) -> list[str]:
    def value(found: re.Match[str]) -> str:
        return variables.get(found.group(1) or found.group(2)) or found.group(3) or ""

    expanded: list[str] = []
    for word in words:
        text = VARIABLE.sub(value, word)[:MAX_VALUE_SIZE]
        expanded.extend(text.split() if VARIABLE.fullmatch(word) else [text])
    return expanded


class Walker:
    """Follows one unit's commands into the scripts that they call, each script once."""

    def __init__(self, host: Host, variables: dict[str, str], directory: str) -> None:
        self._host, self._variables, self._directory = host, variables, directory
        self._seen: set[str] = set()

    def command(self, words: Sequence[str], script: str = "", depth: int = 0) -> Iterator[Command]:
        argv = shell.unwrap(words)
        if not argv or depth > MAX_DEPTH:
            return
        name = posixpath.basename(argv[0])
        inline = next((text for flag, text in zip(argv[1:], argv[2:]) if INLINE_FLAG.fullmatch(flag)), "")
        if inline and name in shell.SHELLS:
            yield from self._script(inline, script or "its shell command", depth)
            return
        if name == "cd":
            self._directory = posixpath.join(self._directory, *argv[1:2])
        path = self._script_called(argv)
        if not path:
            yield Command(tuple(argv), script)
        elif path not in self._seen:
            self._seen.add(path)
            yield from self._script(self._host.read(path, MAX_SCRIPT_SIZE), path, depth)

    def _script_called(self, argv: list[str]) -> str:
        if posixpath.basename(argv[0]) in (*shell.SHELLS, ".", "source"):
            given = (posixpath.join(self._directory, word) for word in argv[1:] if not word.startswith("-"))
            return next((posixpath.normpath(path) for path in given if self._host.exists(path)), "")
        path = posixpath.join(self._directory, argv[0]) if "/" in argv[0] else self._host.which(argv[0])
        return posixpath.normpath(path) if path and SHEBANG.match(self._host.read(path, 80)) else ""

    def _script(self, text: str, path: str, depth: int) -> Iterator[Command]:
        plain = OWN_DIRECTORY.sub(lambda _: posixpath.dirname(path), LOOKUP.sub(r"\1", text))
        for statement in shell.statements(plain):
            words = expand(statement, self._variables)
            assigned = [found for found in map(shell.ASSIGNMENT.match, words) if found]
            if len(assigned) == len(words) or words[0] in DECLARATIONS:
                self._variables.update((found[1], found[2]) for found in assigned)
            else:
                yield from self.command(words, path, depth + 1)


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:  # systemd ignores a line with an open quotation too
        return []


def environment_files(host: Host, unit: Unit) -> Iterator[str]:
    for setting in unit.settings.get("EnvironmentFile", ()):
        directory, name = posixpath.split(setting.lstrip("-"))
        yield from host.paths(directory, name) if re.search(r"[*?\[]", name) else [f"{directory}/{name}"]


def variables_of(host: Host, unit: Unit) -> dict[str, str]:
    pairs = (word.partition("=") for line in unit.settings.get("Environment", ()) for word in _words(line))
    variables = {name: value for name, __, value in pairs}
    for file in environment_files(host, unit):
        variables.update(file_variables(host.read(file, MAX_SCRIPT_SIZE)))
    unset = {word for line in unit.settings.get("UnsetEnvironment", ()) for word in _words(line)}
    return {name: value for name, value in variables.items() if unset.isdisjoint((name, f"{name}={value}"))}


def _command_lines(unit: Unit) -> list[list[str]]:
    lines: list[list[str]] = []
    for value in (value for key in START_KEYS for value in unit.settings.get(key, ())):
        lines.append([])
        for word in _words(value):
            if word == ";":
                lines.append([])
            else:
                lines[-1].append(word)
    return [each for each in lines if each]


def _argv(words: list[str], variables: dict[str, str]) -> list[str]:
    program = words[0].lstrip("-@:+!|")
    if ":" in words[0][: -len(program)]:  # this prefix turns variables off
        return [program, *words[1:]]
    argv: list[str] = []
    in_shell = any(posixpath.basename(each) in shell.SHELLS for each in (program, *words))
    for previous, word in zip(["", *words], [program, *words[1:]]):
        if in_shell and INLINE_FLAG.fullmatch(previous):
            # A shell's inline script is expanded statement by statement, once its own assignments are known.
            argv.append(word.replace("$$", "$"))
        else:
            argv += expand_word(word, variables, MAX_VALUE_SIZE)
    return argv


def of_unit(host: Host, unit: Unit) -> list[Command]:
    variables = variables_of(host, unit)
    walker = Walker(host, dict(variables), unit.value("WorkingDirectory").lstrip("-") or "/")
    return [command for words in _command_lines(unit) for command in walker.command(_argv(words, variables))]
