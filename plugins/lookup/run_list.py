# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The list with which `provision` and `bake` end."""

from __future__ import annotations

DOCUMENTATION = r"""
name: run_list
short_description: List what the run did to each host, or in check mode would do
author: gpunode.core contributors (!UNKNOWN)
description:
  - For the last task of the playbooks C(provision) and C(bake). It is not a stable interface.
  - Under a strategy that does not keep the hosts in step, each host lists only itself.
"""

EXAMPLES = r"""
- name: List the changes
  ansible.builtin.debug:
    msg: "{{ query('gpunode.core.run_list') }}"
  run_once: true
"""

RETURN = r"""#"""

from typing import Any

from ansible import constants
from ansible.plugins.lookup import LookupBase

from ..plugin_utils import run_text
from ..plugin_utils.run_log import RunLog


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[str]:
        in_step = not constants.DEFAULT_STRATEGY.endswith(("free", "host_pinned"))
        hosts = variables["ansible_play_hosts_all"] if in_step else [variables["inventory_hostname"]]
        logs = {host: (RunLog(host).actions(), RunLog(host).end()) for host in hosts}
        return run_text.of_run(logs, variables["ansible_check_mode"])
