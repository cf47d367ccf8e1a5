"""What a module file says of itself. The modinfo is this machine's, also for a mounted image."""

from __future__ import annotations

import re

from ....base.host import NOT_RUN, Host
from ....base.text import fields
from ....concerns.next_boot.state import ModuleInfo
from ...gpus.catalog.gpus import OPEN, PROPRIETARY


def describe(host: Host, path: str, copy: str = "") -> ModuleInfo | None:
    """What modinfo says, if it answers. `copy` is a file of this machine that is read in the place of `path`."""
    if not copy and host.read_bytes(path, 1) is None:  # modinfo would make it look damaged
        return None
    result = host.run(["modinfo", copy or host.root + host.resolve(path)])
    if result.rc == NOT_RUN or result.timed_out:
        return None
    info = fields(result.out)
    # Red Hat's weak-modules links a module into each kernel whose symbols it has found to fit.
    linked_into = re.match(r"/lib/modules/([^/]+)/weak-updates/", path)
    return ModuleInfo(
        path=path,
        version=info.get("version", ""),
        type={"NVIDIA": PROPRIETARY, "": ""}.get(info.get("license", ""), OPEN),
        built_for=linked_into[1] if linked_into else info.get("vermagic", "").partition(" ")[0],
        signing_serial=info.get("sig_key", "").replace(":", ""),
        depends=tuple(filter(None, info.get("depends", "").split(","))),
        firmware=tuple(re.findall(r"^firmware:\s+(\S+)", result.out, re.MULTILINE)),
        damage="" if "vermagic" in info else "modinfo cannot read it",
    )
