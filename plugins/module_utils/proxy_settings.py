"""Takes one proxy out of a configuration file of any format."""

from __future__ import annotations

import re
from typing import Sequence

# As dnf, wget and curl take the login apart from the address.
CREDENTIALS = re.compile(
    r"^([ \t]*proxy[_-](?:username|user|password|passwd)[ \t]*=)[^\r\n]*", re.MULTILINE | re.IGNORECASE
)
SCHEME = r"\b(?:https?|socks[45][ah]?)://"
# A password may hold any character. The bounds keep the time linear.
LOGIN = r"""(?:(?!://)[^\s"]){0,512}@"""
BARE_LOGIN = r"""(?<![^\s"'=])[\w.%\\-]{1,128}:(?!//)[^\s"]{0,512}@"""


def without(text: str, addresses: Sequence[str]) -> str:
    """The setting stays, with no value: that means no proxy, and cannot break the syntax around it."""
    lowered = text.lower()
    if not any(address in lowered for address in addresses):
        return text
    place = rf"""(?:{"|".join(map(re.escape, addresses))})/?(?![^\s"';,<\\)\]}}])"""
    with_login = re.compile(f"(?:{SCHEME}{LOGIN}|{BARE_LOGIN}){place}", re.IGNORECASE)
    plain = re.compile(SCHEME + place, re.IGNORECASE)
    # With no login, the same address may be a mirror's, unless its line says otherwise.
    lines = (with_login.sub("", line) if "@" in line else line for line in text.split("\n"))
    edited = "\n".join(plain.sub("", line) if "proxy" in line.lower() else line for line in lines)
    return text if edited == text else CREDENTIALS.sub(r"\1", edited)
