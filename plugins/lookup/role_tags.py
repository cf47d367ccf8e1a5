# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The tags of the playbook `provision`."""

from __future__ import annotations

DOCUMENTATION = r"""
name: role_tags
short_description: List the roles of the playbook provision that are not skipped
author: gpunode.core contributors (!UNKNOWN)
description:
  - For the C(tags) keyword of that playbook. It is not a stable interface.
  - The roles share the playbook's tasks, and the plan chooses among them. A role that C(--skip-tags) names is not
    listed, since Ansible would skip those tasks for all roles.
"""

EXAMPLES = r"""
- name: Run the roles
  tags: "{{ query('gpunode.core.role_tags') }}"
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
"""

RETURN = r"""#"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..module_utils.workflows.provision.schedule import provisioned


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[str]:
        return [each.role for each in provisioned() if each.role not in variables["ansible_skip_tags"]]
