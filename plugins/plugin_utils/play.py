"""A play's variables for one node, as the plans read them."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

from ansible import constants
from ansible.errors import AnsibleError, AnsibleUndefinedVariable
from ansible.plugins.loader import lookup_loader
from ansible.release import __version__ as ansible_version

from ..module_utils.workflows.provision import schedule
from .options import defaults
from .planning import VARIABLES

# An inventory may build one variable from another's default, also of a role that is not loaded.
# A kept variable is undefined unless it is set.
DEFAULTS = {
    name: value
    for each in schedule.provisioned()
    for name, value in defaults(each.role).items()
    if name not in VARIABLES[each.role].kept
}


def with_facts(task_vars: Mapping[str, Any], found: Mapping[str, Any]) -> dict[str, Any]:
    """The variables as a later task would have them, for an inventory that uses the facts which this one has read."""
    if tuple(map(int, ansible_version.split(".")[:2])) < (2, 19):  # it would evaluate their texts
        from ansible.utils.unsafe_proxy import wrap_var

        found = wrap_var(found)
    fact = {"gpunode": found}
    injected = fact if constants.INJECT_FACTS_AS_VARS else {}
    return {**task_vars, **injected, "ansible_facts": {**task_vars["ansible_facts"], **fact}}


class Play(Mapping[str, Any]):
    """Evaluates a variable only when it is read, since others may need facts that nobody has gathered."""

    def __init__(self, task_vars: Mapping[str, Any], templar: Any, loader: Any) -> None:
        self.unevaluated, self._loader = task_vars, loader
        self._templar = templar.copy_with_new_env(available_variables={**DEFAULTS, **task_vars})
        self._evaluated: dict[str, Any] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.unevaluated

    def __getitem__(self, name: str) -> Any:
        if name not in self._evaluated:
            self._evaluated[name] = self._templar.template({name: self.unevaluated[name]})[name]
        return self._evaluated[name]

    def get(self, key: str, default: Any = None) -> Any:
        """As Jinja's filter `default`, which also covers a value that refers to something undefined."""
        try:
            return self[key] if key in self.unevaluated else default
        except AnsibleUndefinedVariable:
            return default

    def __iter__(self) -> Iterator[str]:
        return iter(self.unevaluated)

    def __len__(self) -> int:
        return len(self.unevaluated)

    def read_file(self, path: str) -> str:
        """The text of a file on the controller, found as `lookup('file')` finds it. Empty if there is none."""
        lookup = lookup_loader.get("ansible.builtin.file", loader=self._loader, templar=self._templar)
        try:
            return str(lookup.run([path], variables=self.unevaluated)[0])
        except AnsibleError:
            return ""
