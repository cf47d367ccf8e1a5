"""Enough of the shell's grammar to tell which words are commands. Nothing is evaluated."""

from __future__ import annotations

import posixpath
import re
from itertools import dropwhile
from typing import Iterator, Sequence

SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
KEYWORDS = ("if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "!", "{", "}")
# Programs that run the rest of their command line -> their options that take a value.
LAUNCHERS = {
    "exec": ("-a",),
    "command": (),
    "nohup": (),
    "setsid": (),
    "time": (),
    "stdbuf": ("-i", "-o", "-e"),
    "env": ("-u", "-C"),
    "nice": ("-n",),
    "ionice": ("-c", "-n"),
    "numactl": ("-N", "-m", "-C", "-i"),
    "sudo": ("-u", "--user", "-g", "--group"),
    "runuser": ("-u", "--user", "-g", "--group"),
    "daemon": ("--user", "--pidfile"),
    "timeout": ("-s", "-k"),
    "flock": ("-w",),
    "chroot": (),
    "taskset": (),
}
MAX_LAUNCHERS = 32
TAKE_AN_OPERAND = ("timeout", "flock", "chroot", "taskset")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)

QUOTED = r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)"""
WORD = rf"""(?:{QUOTED}|\$\(\([^\n]{{0,200}}?\)\)|\$\{{[^}}\n]{{0,200}}\}}|=\([^()]*\)|[^\s;&|()<>'"\\])+"""
TOKEN = re.compile(
    r"(?P<comment>#[^\n]*)"
    r"""|(?P<document><<-?[ \t]*['"\\]?\w+['"]?)"""
    rf"|(?P<redirection>\d?(?:<<<|&?>>?[&|]?|<&?)[ \t]*{WORD})"
    r"|(?P<definition>function[ \t]+[\w-]+(?:[ \t]*\(\))?|[\w-]+[ \t]*\(\))"
    r"|(?P<operator>\|\||[\n;&|()])"
    rf"|(?P<word>{WORD})",
    re.DOTALL,
)


def _tokens(script: str) -> Iterator[tuple[str, str]]:
    """Kind and text, less comments and the bodies of here-documents."""
    position, terminators = 0, []
    while found := TOKEN.search(script, position):
        kind, text, position = found.lastgroup or "", found.group(), found.end()
        if kind == "document":
            terminators.append(text.strip("<- \t'\"\\"))
        elif kind != "comment":
            yield kind, re.sub(QUOTED, lambda part: "".join(part.groups("")), text, flags=re.DOTALL)
        while text == "\n" and terminators:
            end = re.compile(rf"^[ \t]*{terminators.pop(0)}$", re.MULTILINE).search(script, position)
            position = end.end() if end else len(script)


def statements(script: str) -> list[list[str]]:
    """The words of each simple command, with its redirections last. Calls of the script's functions are left out."""
    found: list[list[str]] = []
    functions = {"for", "case", "select"}  # nor are these commands
    enclosing: list[list[list[str]]] = []
    pipeline: list[list[str]] = [[]]
    for kind, text in _tokens(script.replace("\\\n", " ") + "\n"):
        if kind == "definition":
            functions.add(text.rstrip("() \t").split()[-1])
        elif kind != "operator":
            pipeline[-1].append(text if kind == "word" else "\0" + text)
        elif text == "|":
            pipeline.append([])
        elif text == "(":
            enclosing.append(pipeline)
            pipeline = [[]]
        else:
            found += pipeline if text != ")" or enclosing else []  # a lone ) ends a case pattern
            pipeline = enclosing.pop() if text == ")" and enclosing else [[]]
    commands = (_without_keywords(words) for words in found)
    return [words for words in commands if words and words[0] not in functions]


def _without_keywords(words: list[str]) -> list[str]:
    plain = [word for word in words if not word.startswith("\0")]
    start = next((index for index, word in enumerate(plain) if word not in KEYWORDS), len(plain))
    return plain[start:] and plain[start:] + [word[1:] for word in words if word.startswith("\0")]


def _launched(name: str, arguments: list[str]) -> list[str]:
    """What a launcher runs."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        if name == "command" and arguments[at] in ("-v", "-V"):
            return []
        at += 2 if arguments[at] in LAUNCHERS[name] else 1
    rest = arguments[at + (name in TAKE_AN_OPERAND) :]
    return ["sh", *rest] if rest[:1] == ["-c"] else rest


def unwrap(words: Sequence[str]) -> list[str]:
    """The command that is left once assignments and launchers such as sudo are taken away."""
    argv = list(words)
    for __ in range(MAX_LAUNCHERS):
        argv = list(dropwhile(ASSIGNMENT.match, argv))
        if not argv:
            break
        name, arguments = posixpath.basename(argv[0]), argv[1:]
        if name == "eval":
            return ["sh", "-c", " ".join(arguments)]
        if name in ("su", "runuser") and "-c" in arguments:
            return ["sh", *arguments[arguments.index("-c") :]]
        if name == "start-stop-daemon":
            named = [value for flag, value in zip(argv, arguments) if flag in ("--exec", "--startas", "-x", "-a")]
            return named[-1:] if {"--start", "-S"}.intersection(arguments) else []
        if name not in LAUNCHERS:
            break
        argv = _launched(name, arguments)
    return argv
