"""Has the node's own `gpunode` command answer for a module that only reads, if it is byte for byte this one.

Packing such a module, sending it and compiling it cost three times as much as its work.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import shlex
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ..module_utils.base.layout import COMMAND
from . import command, packing

# Nothing of the file runs before it is compared. Its first line is the node's own.
SCRIPT = (
    "import hashlib, sys; archive, digest = sys.argv[1:3]; "
    'hashlib.sha256(open(archive, "rb").read().partition(bytes([10]))[2]).hexdigest() == digest or sys.exit(1); '
    "sys.path.insert(0, archive); from gpunode.cli import bytecode; bytecode.prepare(archive, []); "
    "from gpunode.cli import query; query.main(*sys.argv[3:])"
)
# The oldest that Ansible may discover. Where modules cannot run this must fail too, so that the roles see to it.
SYSTEM_PYTHON = '"$(command -v /usr/libexec/platform-python || echo /usr/bin/python3)"'


def digest_of(program: bytes) -> str:
    return hashlib.sha256(program.partition(b"\n")[2]).hexdigest()


# At import, which Ansible does once, before it forks for each task and node.
DIGEST = digest_of(command.build())


def command_line(python: str, module: str, arguments: dict[str, Any], archive: str) -> str:
    words = shlex.join(["-I", "-c", SCRIPT, archive, DIGEST, module, json.dumps(arguments)])
    return f"{SYSTEM_PYTHON if python.startswith('auto') else python} {words}"


def as_result(answer: dict[str, Any]) -> dict[str, Any]:
    """The answer without the keys that instruct the controller, such as `add_host`. Ansible drops those too."""
    result = {key: value for key, value in answer.items() if not key.startswith(("_", "ansible_", "add_"))}
    if "ansible_facts" in answer:
        result["ansible_facts"] = {"gpunode": answer["ansible_facts"]["gpunode"]}
    return {**result, "changed": False}


def ask(action: Any, module: str, arguments: dict[str, Any], task_vars: Any) -> dict[str, Any]:
    """The command's answer, if any, for an action plugin. Ansible has no public way to run a bare command from one."""
    python = action._templar.template(constants.config.get_config_value("INTERPRETER_PYTHON", variables=task_vars))
    asked = {**arguments, "check_mode": action._task.check_mode}
    line = f"{action._compute_environment_string()} {command_line(python or 'auto', module, asked, COMMAND)}"
    done = action._low_level_execute_command(f"test -f {COMMAND} && {line}")
    if done["rc"] == 0:
        # A login's PAM modules may print before the answer, and after it on the same line.
        with contextlib.suppress(ValueError):
            return as_result(json.JSONDecoder().raw_decode(done["stdout"], done["stdout"].rindex("\n{") + 1)[0])
    Display().vv(f"{COMMAND} is missing, of another version or gave no answer (status {done['rc']}) to {module}")
    return {}


def query(action: Any, module: str, arguments: dict[str, Any], task_vars: Any) -> dict[str, Any]:
    """The module's result, from the command or else from the module itself."""
    if answer := ask(action, module, arguments, task_vars):
        return answer
    with packing.ahead(action, packing.after_facts(task_vars), task_vars):
        return dict(action._execute_module(f"gpunode.core.{module}", arguments, task_vars=task_vars))
