"""One module at a time changes a node. Boot steps do not take the lock, since modules start them and wait for them."""

import contextlib
import os
import time
from typing import Iterator

from .errors import NodeError
from .host import Host

# Not in /run/lock, where any user could take it.
PATH = "/run/gpunode.lock"
# The holder may be building a driver.
TIMEOUT = 1800
INTERVAL = 0.2


@contextlib.contextmanager
def held(host: Host, name: str, timeout: float = TIMEOUT) -> Iterator[None]:
    deadline = time.monotonic() + timeout
    with contextlib.ExitStack() as stack:
        while True:
            try:
                stack.enter_context(host.locked(PATH, f"{name} (process {os.getpid()}, since {time.strftime('%X')})"))
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise NodeError(
                        f"Another run is changing this node: {host.read(PATH) or 'it'} holds {PATH}, and did not "
                        f"finish within {timeout:g} s. Run again when it has."
                    ) from None
            except PermissionError:  # not root: what this user may not change will say so itself
                break
            time.sleep(INTERVAL)
        yield
