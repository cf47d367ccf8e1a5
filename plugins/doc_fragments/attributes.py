"""Documentation that the modules share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Predicts its changes without making them.
    support: full
  diff_mode:
    description: Shows what it changes.
    support: full
"""

    READ_ONLY = r"""
options: {}
attributes:
  check_mode:
    description: Changes nothing, so it runs the same in check mode.
    support: full
  diff_mode:
    description: There is no change to show.
    support: N/A
"""

    INTERNAL = r"""
author: gpunode.core contributors (!UNKNOWN)
options: {}
notes:
  - The collection's roles and playbooks call this module. Its arguments and results may change in any release.
"""

    DRIVER_ROOT = r"""
options:
  driver_root:
    description:
      - Where the driver's programs and libraries live.
      - By default C(/), C(/run/nvidia/driver) and C(/home/kubernetes/bin/nvidia) are tried in turn.
    type: str
    default: ""
"""

    SAVED_DRIVER_ROOT = r"""
options:
  driver_root:
    description:
      - Where the driver's programs and libraries live. Left out, it is the root that the roles were given.
      - If that or this is empty, C(/), C(/run/nvidia/driver) and C(/home/kubernetes/bin/nvidia) are tried in turn.
    type: str
"""

    PROXY = r"""
options:
  proxy_environment:
    description: The environment variables that name a proxy for downloads, as JSON.
    type: json
"""

    UNAPPLIED = r"""
options:
  unapplied:
    description: In check mode, what the run's earlier tasks would have written and installed. The controller gives it.
    type: dict
    default: {}
"""
