"""The modules' one error boundary."""

from __future__ import annotations

import json
import os
from contextlib import nullcontext
from typing import Any, Callable

from . import lock, zipped
from .errors import NodeError
from .host import Host
from .redact import scrubbed

zipped.compile_once()  # which is why modules import this file first

# Ansible would put a task's `environment` on sudo's command line, where every user and the log see a proxy's password.
# It is one text, since `no_log` on a mapping would mask each of its values, such as `localhost`, in every message.
PROXY_OPTION = {"proxy_environment": {"type": "json", "no_log": True}}


def answer(module: Any, work: Callable[[Host], dict[str, Any]], reads_only: bool = False) -> None:
    """Work that may change the node waits for its turn, and so must do its looking in `work`."""
    host = Host()
    proxy = json.loads(module.params.get("proxy_environment") or "{}")
    os.environ.update({name: str(value) for name, value in proxy.items()})
    try:
        with nullcontext() if reads_only or module.check_mode else lock.held(host, module._name):
            result = work(host)
        module.exit_json(**result)
    except NodeError as error:
        module.fail_json(msg=scrubbed(str(error)))
    except OSError as error:
        hint = " Run with become: true." if isinstance(error, PermissionError) else ""
        module.fail_json(msg=scrubbed(f"{error}.{hint}"))


def diff(path: str, before: str, after: str) -> dict[str, str]:
    return {"before_header": path, "after_header": path, "before": scrubbed(before), "after": scrubbed(after)}


def steps_taken(steps: list[str]) -> dict[str, Any]:
    """The result of a module whose changes are a list of steps."""
    return {"changed": bool(steps), "steps": steps, "diff": {"prepared": "\n".join(steps)}}
