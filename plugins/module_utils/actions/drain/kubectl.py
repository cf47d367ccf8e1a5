"""Runs kubectl as the user would."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from ...errors import NodeError
from ...host import SYSTEM_PATH, Host, Result

TIMEOUT = 120


def complaint(result: Result) -> str:
    """What a failed kubectl said, without its warnings."""
    lines = [line for line in result.err.splitlines() if not line.startswith("Warning:")]
    return Result(result.rc, err="\n".join(dict.fromkeys(lines))).complaint


class Kubectl:
    def __init__(self, host: Host, context: str) -> None:
        program = host.which("kubectl", (*os.get_exec_path(), *SYSTEM_PATH))
        if not program:
            raise NodeError(
                "kubectl was not found. Install it on the controller, "
                "or name a host that has it in gpunode_upgrade_drain_host."
            )
        self._host = host
        self._command = [program, f"--context={context}"] if context else [program]

    def run(self, *words: str, timeout: float = TIMEOUT, stdin: str = "") -> Result:
        # The user's PATH, on which kubectl finds the programs that log in to a cloud.
        return self._host.run([*self._command, *words], timeout, {"PATH": os.pathsep.join(os.get_exec_path())}, stdin)

    def must(self, *words: str) -> str:
        result = self.run(*words)
        if not result.ok:
            raise NodeError(f"`kubectl {' '.join(words[:3])}` failed: {complaint(result)}")
        return result.out

    def api_path(self, node: str) -> str:
        """The core API's path for `--raw`. Older kubectls drop the path of a server that is behind a proxy."""
        server = self.must("config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}")
        prefix = urlsplit(server).path.rstrip("/")
        if not prefix or self.run("get", f"--raw=/api/v1/nodes/{node}").ok:
            return "/api/v1"
        return f"{prefix}/api/v1"
