"""Lines of authorized_keys files (sshd(8))."""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
from dataclasses import replace
from typing import Collection, Iterator

from ...base.frozen import frozen
from .clouds import GOOGLE_MARK

FINGERPRINT = r"SHA256:[A-Za-z0-9+/]{43}"
KEY_TYPES = ("ssh-", "ecdsa-", "sk-")
# EC2 gives a key its pair's name as the comment, and Packer names its temporary pair so. For Google it adds the user.
PACKER_COMMENT = r"packer_[0-9a-f]{8}-[0-9a-f-]+(?: \S+)?|packer Azure Deployment\S+"
# cloud-init copies each key that it gives the default user to root, with this in the options.
CLOUD_INIT_OPTION = "Please login as the user"


@frozen
class Key:
    fingerprint: str
    comment: str = ""
    options: str = ""
    from_google: bool = False

    @property
    def given_at_launch(self) -> bool:
        return self.from_google or CLOUD_INIT_OPTION in self.options or bool(re.fullmatch(PACKER_COMMENT, self.comment))

    def __str__(self) -> str:
        return f"{self.fingerprint} {self.comment}".strip()


def parse(line: str) -> Key | None:
    words = line.lstrip("\ufeff").split()
    if not words or words[0].startswith("#"):
        return None
    for index, (kind, encoded) in enumerate(zip(words, words[1:])):
        if kind.startswith(KEY_TYPES) and encoded.startswith("AAAA"):
            try:
                digest = hashlib.sha256(base64.b64decode(encoded.encode(errors="replace"), validate=True)).digest()
            except binascii.Error:
                return None
            fingerprint = "SHA256:" + base64.b64encode(digest).decode().rstrip("=")
            return Key(fingerprint, " ".join(words[index + 2 :]), " ".join(words[:index]))
    return None


def _entries(text: str) -> Iterator[tuple[str, Key | None]]:
    """Each line and its key. Google's mark is part of the next line, which its agent takes for its own."""
    for mark, line in re.findall(rf"({GOOGLE_MARK}\n)?([^\n]*\n|[^\n]+)", text):
        key = parse(line)
        yield mark + line, key and replace(key, from_google=bool(mark))


def listed(text: str) -> list[Key]:
    return [key for _entry, key in _entries(text) if key]


def without(text: str, fingerprints: Collection[str]) -> str:
    """The file without these keys. Every other line stays as it is."""
    return "".join(entry for entry, key in _entries(text) if not key or key.fingerprint not in fingerprints)
