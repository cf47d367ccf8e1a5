"""The credentials in an image that only its author can judge."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Iterator

from .. import passwords, proxy_settings
from ..catalog import credentials as catalog
from ..catalog import identity
from ..catalog.identity import CREDENTIALS, EDIT, REMOVE
from ..state.identity import Seal, Trace
from .identity import lies_in, signing_keys, traces
from .image_files import Files

# The kinds whose files the seal removes or cleans without asking. The proxy is only a part of a file.
JUDGED = tuple(kind for kind in identity.KINDS if kind not in (identity.PROXY, identity.AUTHORIZED_KEYS, identity.LOGS))


def is_settings(files: Files, path: str) -> bool:
    return path in files.settings or path.endswith(identity.COPIES)


def _secret_files(files: Files) -> Iterator[Trace]:
    for pattern, sign in catalog.FILES.items():
        for path in map(files.host.resolve, files.matching(pattern)):
            if re.search(sign, files.host.read(path, catalog.MAX_SIZE)):
                yield Trace(CREDENTIALS, path, REMOVE, "a file of credentials")


def _secrets_in_texts(files: Files, seal: Seal) -> Iterator[Trace]:
    for path, whole in files.texts():
        text = proxy_settings.without(whole, seal.proxies)
        if passwords.has_private_key(text) and not any(fnmatchcase(path, each) for each in catalog.STOCK_KEYS):
            yield Trace(CREDENTIALS, path, REMOVE, "a private key")
        elif passwords.without(text, is_settings(files, path)) != text:
            yield Trace(CREDENTIALS, path, EDIT, "a password or token")


def probe(files: Files, seal: Seal) -> list[Trace]:
    """Each file once, with what would take its secret out of the image."""
    judged = {each.path for each in traces(files.host, seal, JUDGED)}
    # These have their own answer in image_seal_keep.
    judged.update(signing_keys(files, seal), files.matching(*identity.REMOVED[identity.HOST_KEYS]))
    found = {each.path: each for each in (*_secrets_in_texts(files, seal), *_secret_files(files))}
    return [found[path] for path in sorted(found) if not lies_in(path, judged)]
