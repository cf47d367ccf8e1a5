"""Downloads for the modules, through Ansible's own client, which knows proxies and certificates."""

import contextlib
import netrc
import os
from http.client import HTTPException
from typing import IO, Iterator

from ansible.module_utils.urls import open_url

from .base.errors import NodeError


def _rejected_netrc() -> str:
    """The path of a .netrc on which Ansible's client would crash. Python's own message may quote a password."""
    named = os.environ.get("NETRC")
    try:
        with contextlib.suppress(OSError):
            netrc.netrc(named)
    except (netrc.NetrcParseError, UnicodeError):
        return named or os.path.expanduser("~/.netrc")
    return ""


@contextlib.contextmanager
def fetch(url: str) -> Iterator[IO[bytes]]:
    rejected = _rejected_netrc()
    try:
        with open_url(url, timeout=60, use_netrc=not rejected) as remote:
            yield remote
    except (OSError, HTTPException) as error:
        advice = "Check the node's network, or name a mirror or a proxy."
        if rejected:
            advice += (
                f" {rejected} was not used, because it is open to other users or does not parse. "
                f"If the server needs a login from it, run `chmod 600 {rejected}` and check its syntax."
            )
        raise NodeError(f"Cannot fetch {url}: {error}. {advice}") from error
