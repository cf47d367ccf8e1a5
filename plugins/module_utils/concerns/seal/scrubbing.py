"""Finds secrets and proxies in a configuration file of any format, and takes them out without breaking its syntax.

Unlike redact.py, which hides too much rather than too little, this must leave a stock system's files alone.
Our records of an engine's settings need it too: they hold a copy of each value that was set or replaced.
"""

from __future__ import annotations

import json
import re
from typing import Any, Sequence

from ..toolkit.engines import secrets

# Repeats before a required part are bounded, so that the time is linear in the text.
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----(?:\s|\\[rn]){1,99}(?:[\w+/]{16}|[\w-]{1,20}: )"
    r"|\APuTTY-User-Key-File"
)
URL = re.compile(
    r"""(?:(?<=://)|(?i:(?<=[ps]_proxy=)|(?<=[ps]_proxy=["'])))"""  # a proxy may lack its scheme
    r"""(?:[^\s/"':\[]{0,256}:(?!//|[0-9]+[/,;?])(?P<secret>(?:(?!://|_proxy=)[^\s"']){1,2048})"""
    r"|(?P<token>[\w-]{32,256}))@(?!sha256:)(?=[\w\[])"
)
NAME = (
    r"(?:password|passwd|passphrase|secret|token|authorization|(?:api|access|auth|secret)[_-]?key"
    r"|(?<![a-z-])auth|_pass)"
)
# As in INI, YAML and shell: an unquoted value, which may have spaces, on a line of its own. In a comment, what has
# a colon is prose.
OWN_LINE = re.compile(
    rf"""(?P<name>[ \t]*(?:(?:- )?[\w.-]{{0,99}}{NAME}[ \t]*(?:=|:(?!:))|#[ \t]*[\w.-]{{0,99}}{NAME}[ \t]*=)[ \t]*)"""
    r"""(?P<value>[^\s"'=#][^\r]*)""",
    re.IGNORECASE,
)
# Anywhere in a line: a quoted value, as in JSON and TOML, or a word, as in `export TOKEN=x` and a URL's query.
QUOTED = re.compile(
    rf"""(?P<name>{NAME}["']?[ \t]{{0,20}}[=:][ \t]{{0,20}}\[?(?P<quote>["']))"""
    r"(?P<value>(?:\\.|(?!(?P=quote))[^\\]){1,16384})(?=(?P=quote))",
    re.IGNORECASE,
)
WORD = re.compile(rf"""(?P<name>{NAME}=)(?P<value>[^\s"'=][^\s"']*)""", re.IGNORECASE)
# An option's value, which may be on the next line. A comment matches as a whole, since it is prose.
OPTION = re.compile(
    r"""^[ \t]*#.*|(?P<name>(?<![\w-])--(?:password|(?:agent-)?token|api-key)["']?(?:[ \t]|\\\r?\n){1,20})"""
    r"""(?P<quote>["']?)(?P<value>[^\s"'\\-][^\s"']{0,16384})(?P=quote)""",
    re.MULTILINE,
)
# A variable, a command, a path, a template's gap or a switch stands where the secret would, or nothing does.
NO_SECRET = re.compile(
    r"\$[\w{(@*].*|[\s`<{\[].*|%(?:\(|[a-z]/).*|[]|>},;*-]*|pass(?:wd|word)?"
    r"|(?!(?-i:(?=.*[A-Z])[A-Za-z0-9/+]{40})\Z)[~.]?/[\w.-]+/.*"  # one of AWS's keys may start with a slash
    r"|(?:yes|no|true|false|on|off|none|_none_|null|[01])(?:[\s,;].*)?",
    re.IGNORECASE,
)

# As dnf, wget and curl take the login apart from the address.
PROXY_LOGIN = re.compile(
    r"^([ \t]*proxy[_-](?:username|user|password|passwd)[ \t]*=)[^\r\n]*", re.MULTILINE | re.IGNORECASE
)
SCHEME = r"\b(?:https?|socks[45][ah]?)://"
# A password may hold any character. The bounds keep the time linear.
LOGIN = r"""(?:(?!://)[^\s"]){0,512}@"""
BARE_LOGIN = r"""(?<![^\s"'=])[\w.%\\-]{1,128}:(?!//)[^\s"]{0,512}@"""


def has_private_key(text: str) -> bool:
    return bool(PRIVATE_KEY.search(text))


def _without_login(found: re.Match[str]) -> str:
    return found.group() if NO_SECRET.fullmatch(found["secret"] or found["token"]) else ""


def _without_value(found: re.Match[str]) -> str:
    return found.group() if NO_SECRET.fullmatch(found["value"]) else found["name"]


def _without_argument(found: re.Match[str]) -> str:
    return found.group() if NO_SECRET.fullmatch(found["value"] or "") else f"{found['name']}''"


def _without_values(line: str) -> str:
    if found := OWN_LINE.match(line):
        line = _without_value(found) + line[found.end() :]
    return QUOTED.sub(_without_value, WORD.sub(_without_value, line))


def without_passwords(text: str, is_settings: bool) -> str:
    """The text without the logins in its URLs and, for a file of settings, without the values of secret ones.

    The comments of other files are left, since packages put examples there.
    """
    lines = []
    for line in text.split("\n"):
        if is_settings:
            line = _without_values(URL.sub(_without_login, line))
        elif "@" in line and not line.lstrip().startswith(("#", ";", "//")):
            line = URL.sub(_without_login, line)
        lines.append(line)
    cleaned = "\n".join(lines)
    return OPTION.sub(_without_argument, cleaned) if is_settings else cleaned


def without_proxies(text: str, addresses: Sequence[str]) -> str:
    """The text without these proxies. A setting stays with no value, which cannot break the syntax around it."""
    lowered = text.lower()
    if not any(address in lowered for address in addresses):
        return text
    place = rf"""(?:{"|".join(map(re.escape, addresses))})/?(?![^\s"';,<\\)\]}}])"""
    with_login = re.compile(f"(?:{SCHEME}{LOGIN}|{BARE_LOGIN}){place}", re.IGNORECASE)
    plain = re.compile(SCHEME + place, re.IGNORECASE)
    # With no login, the same address may be a mirror's, unless its line says otherwise.
    lines = (with_login.sub("", line) if "@" in line else line for line in text.split("\n"))
    edited = "\n".join(plain.sub("", line) if "proxy" in line.lower() else line for line in lines)
    return text if edited == text else PROXY_LOGIN.sub(r"\1", edited)


def _engine_record(text: str) -> dict[str, Any]:
    """The record, or nothing for a damaged one, which the seal then searches as it does any other file."""
    try:
        record: dict[str, Any] = json.loads(text)
        whole = all(isinstance(each["file"], str) and isinstance(each["key"], list) for each in record["changes"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}
    return record if whole else {}


def recorded_files(text: str) -> list[str]:
    """The engine's files that were changed."""
    return [each["file"] for each in _engine_record(text).get("changes", ())]


def _has_secret(change: dict[str, Any], proxies: Sequence[str]) -> bool:
    key, text = tuple(map(str, change["key"])), json.dumps(change)
    is_masked = any(secrets.masked(key, each) != each for each in (change.get("before"), change.get("after")))
    return is_masked or without_proxies(text, proxies) != text


def record_without_secrets(text: str, proxies: Sequence[str]) -> str:
    """The record without the changes that hold a secret. The others can still be undone."""
    record = _engine_record(text)
    harmless = [each for each in record.get("changes", ()) if not _has_secret(each, proxies)]
    if len(harmless) == len(record.get("changes", ())):
        return text
    return json.dumps({**record, "changes": harmless}) + "\n"
