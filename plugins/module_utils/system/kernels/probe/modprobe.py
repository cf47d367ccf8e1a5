"""The rules in modprobe.d, as kmod reads them.

`modprobe -c` names no file or line, and cannot read an initramfs. So this is a parser, which the tests hold to kmod.
"""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Iterator, Protocol, Sequence

from ....base.frozen import frozen
from ....base.setting import Setting
from ..catalog import module_parameters

MAX_FILE = 4 * 1024 * 1024
RUN = "/run/modprobe.d"
LOCAL = "/usr/local/lib/modprobe.d"
DIRECTORIES = ("/etc/modprobe.d", RUN, LOCAL, "/usr/lib/modprobe.d", "/lib/modprobe.d")
LASTING = tuple(each for each in DIRECTORIES if each != RUN)
PROGRAMS = ("/usr/bin/kmod", "/bin/kmod")
# A backslash takes the next character with it, also a newline. A carriage return is a letter like any other.
LINE = re.compile(r"\\.|\n", re.DOTALL)
RULE = re.compile(r"[ \t]*(alias|blacklist|install|options|softdep)[ \t]+([^ \t]+)(?:[ \t](.*))?", re.DOTALL)
# In a pattern's brackets, a dash stands for a range.
MODULE_NAME = re.compile(r"(?:[^\[\]]|\[[^\]]*\])*")
BRACKETS_OR_DASH = re.compile(r"(\[[^\]]*\])|-")
DOES_NOTHING = re.compile(r"\s*(?:\S*/)?(?:false|true|exit|:)(?![^\s;])")
LOADS = re.compile(r"\b(?:modprobe|insmod)\b")
# The kernel splits the options at any white space outside double quotes, and knows no comments.
PARAMETER = re.compile(r'(?:[^\s"]|"[^"]*"?)+', re.ASCII)


class Files(Protocol):
    """A machine, or an initramfs."""

    def names(self, directory: str, pattern: str) -> list[str]:
        """The entries that match."""

    def is_directory(self, path: str) -> bool:
        """Whether the path leads to a directory."""

    def read_bytes(self, path: str, limit: int) -> bytes | None:
        """The contents, or None if there are none to read."""


@frozen
class Rule:
    file: str
    line: int  # the first, if it is continued
    command: str
    module: str  # with underscores; a pattern for alias, install and softdep
    argument: str = ""

    @property
    def setting(self) -> Setting:
        return Setting(self.file, self.line, " ".join((self.command, self.module, *self.argument.split()[:1])))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with the number that it begins at, joined with its continuations and without its escapes."""
    first = number = 1
    start, pieces = 0, []
    for found in LINE.finditer(text):
        pieces += [text[start : found.start()], found[0][1:].strip("\n")]
        start = found.end()
        number += found[0].endswith("\n")
        if found[0] == "\n":
            yield first, "".join(pieces)
            first, pieces = number, []
    yield first, "".join(pieces) + text[start:].rstrip("\\")


def _module_name(word: str) -> str:
    """The name with underscores for dashes. Empty if its brackets do not match."""
    return BRACKETS_OR_DASH.sub(lambda each: each[1] or "_", word) if MODULE_NAME.fullmatch(word) else ""


def parse(file: str, data: bytes) -> Iterator[Rule]:
    for number, line in _lines(data.decode(errors="replace")):
        found = RULE.fullmatch(line.partition("\0")[0])
        if not found or not (module := _module_name(found[2])):
            continue
        command, argument = found[1], found[3] or ""
        if command == "alias":
            target = re.split("[ \t]", argument.lstrip(" \t"))[0]
            argument = _module_name(target)
        if command == "blacklist":
            yield Rule(file, number, command, module)
        elif argument:
            yield Rule(file, number, command, module, argument)


def _is_read(files: Files, directory: str) -> bool:
    # Only kmod 29 and later read /usr/local, and RHEL 9 has 28. The program holds the names of its directories.
    return directory != LOCAL or any(LOCAL.encode() in (files.read_bytes(each, MAX_FILE) or b"") for each in PROGRAMS)


def read(files: Files, directories: Sequence[str] = DIRECTORIES) -> list[Rule]:
    """Every rule, in the order of the files' names. A file hides its namesakes in later directories, even if empty."""
    paths: dict[str, str] = {}
    for directory in directories:
        names = files.names(directory, "[!.]*.conf")
        if names and _is_read(files, directory):
            for name in names:
                if not files.is_directory(f"{directory}/{name}"):
                    paths.setdefault(name, f"{directory}/{name}")
    return [
        rule for name in sorted(paths) for rule in parse(paths[name], files.read_bytes(paths[name], MAX_FILE) or b"")
    ]


def options(rules: Sequence[Rule], *modules: str) -> list[Setting]:
    """What the kernel is given for the modules of these names. Of two values for one option, the last counts."""
    given = (rule for rule in rules if rule.command == "options" and rule.module in modules)
    return [Setting(rule.file, rule.line, key, value) for rule in given for key, value in _parameters(rule)]


def _parameters(rule: Rule) -> Iterator[tuple[str, str]]:
    for parameter in PARAMETER.findall(rule.argument):
        key, __, value = parameter.replace('"', "").partition("=")
        yield key.replace("-", "_"), value


def nvidia_options(rules: Sequence[Rule]) -> Iterator[Setting]:
    """The options of NVIDIA's modules, under their qualified keys. Of a comment, only what the driver takes."""
    for rule in (each for each in rules if each.command == "options"):
        in_comment = False
        for given, value in _parameters(rule):
            in_comment = in_comment or given.startswith("#")
            key = module_parameters.qualified(rule.module, given)
            if key and (not in_comment or key in (*module_parameters.NUMBERS, *module_parameters.TEXT)):
                yield Setting(rule.file, rule.line, key, value)


def command_line_options(text: str, file: str) -> Iterator[Setting]:
    """The options of NVIDIA's modules on a kernel's command line, which kmod reads after the files."""
    pairs = map(module_parameters.on_command_line, PARAMETER.findall(text))
    return (Setting(file, 0, key, value) for key, value in pairs if key)


def blacklisting(rules: Sequence[Rule], module: str) -> list[Rule]:
    """The rules that keep udev from loading the module. modprobe still loads it by name."""
    return [rule for rule in rules if (rule.command, rule.module) == ("blacklist", module)]


def _matching(rules: Sequence[Rule], command: str, module: str) -> list[Rule]:
    return [rule for rule in rules if rule.command == command and fnmatchcase(module, rule.module)]


def _loads_nothing(rule: Rule) -> bool:
    return bool(DOES_NOTHING.match(rule.argument)) and not LOADS.search(rule.argument.partition("#")[0])


def _idle_installs(rules: Sequence[Rule], module: str) -> list[Rule]:
    """The `install` rules that load nothing, if one is in force: only the first counts, and a softdep cancels it."""
    installs = _matching(rules, "install", module)
    if not installs or not _loads_nothing(installs[0]) or _matching(rules, "softdep", module):
        return []
    return [rule for rule in installs if _loads_nothing(rule)]


def refusing(rules: Sequence[Rule], module: str, ignore_install: bool = False) -> list[Rule]:
    """The rules that keep modprobe from loading the module by name, without or with its --ignore-install."""
    aliases, installs = _matching(rules, "alias", module), [] if ignore_install else _idle_installs(rules, module)
    return installs + [rule for rule in aliases if rule.argument.strip() in ("off", "null")]


def blocks_nouveau(rules: Sequence[Rule]) -> bool:
    # udev asks by the device's id, so an alias for the name stops nothing. Without modesetting, nouveau takes no GPU.
    modeset = [each.value for each in options(rules, "nouveau") if each.key == "modeset"]
    return bool(blacklisting(rules, "nouveau") or _idle_installs(rules, "nouveau")) or modeset[-1:] == ["0"]
