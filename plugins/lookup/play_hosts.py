# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A play's host pattern, refused if it selects no host.

No task can do this: a play with no host runs none, and `--limit` can leave out localhost too.
"""

from __future__ import annotations

DOCUMENTATION = r"""
name: play_hosts
short_description: Refuse a host pattern that selects no host
author: gpunode.core contributors (!UNKNOWN)
description:
  - For the C(hosts) keyword of the collection's playbooks. It is not a stable interface.
  - Fails if no host of the inventory matches both the pattern and C(--limit). Ansible alone would exit 0.
  - A run that also has other plays goes on, if it has a limit or the pattern names only groups that are empty.
options:
  _terms:
    description: The host pattern.
    type: list
    elements: raw
    required: true
"""

EXAMPLES = r"""
- name: Act on the GPU nodes
  hosts: "{{ query('gpunode.core.play_hosts', gpunode_hosts | default('all')) }}"
"""

RETURN = r"""#"""

import os
from typing import Any, Mapping, Sequence

from ansible import context
from ansible.errors import AnsibleLookupError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.plugins.lookup import LookupBase

# These run no play, so hosts that an earlier play would add are not there yet.
RUN_NOTHING = ("syntax", "listhosts", "listtasks", "listtags")
# The keys that show an entry of a playbook to be one of ours.
PLAY_KEYS = ("hosts", "import_playbook", "ansible.builtin.import_playbook")


class LookupModule(LookupBase):
    def _inventory(self, groups: Mapping[str, Sequence[str]]) -> Any:
        inventory = InventoryManager(self._loader, parse=False)
        for group, hosts in groups.items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        return inventory

    def _has_other_plays(self) -> bool:
        """Whether the playbooks on the command line do more than run ours. One of ours, given by name, is no file."""
        files = filter(os.path.isfile, map(os.path.abspath, context.CLIARGS.get("args", ())))
        entries = (entry for file in files for entry in self._loader.load_from_file(file))
        return any("gpunode.core." not in str([entry.get(key) for key in PLAY_KEYS]) for entry in entries)

    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        pattern: list[str] = split_host_pattern(list(terms))
        if any(context.CLIARGS.get(option) for option in RUN_NOTHING):
            return pattern
        inventory, limit = self._inventory(variables["groups"]), variables.get("ansible_limit")
        inventory.subset(limit)
        if pattern and inventory.get_hosts(pattern):
            return pattern
        # A site's playbook is run for its web servers alone, or while its GPU group is scaled to zero.
        if pattern and (limit or set(pattern) <= set(variables["groups"])) and self._has_other_plays():
            return pattern
        within = f" within --limit {limit}" if limit else ""
        raise AnsibleLookupError(
            f"No host of the inventory matches gpunode_hosts ({','.join(pattern)}){within}, so nothing was done. "
            "Check the inventory (-i), the pattern and the limit."
        )
