"""Who, other than the user who runs this, could start work on the node."""

from __future__ import annotations

import os
import re

from ..catalog import upgrade
from ..host import Host
from . import workloads
from .processes import COMM_LENGTH

SESSION = re.compile(r"/user-([0-9]+)\.slice/session-")
FIRST_PERSON_UID = 1000


def _user_name(host: Host, uid: str) -> str:
    answer = host.run(["id", "-nu", uid])
    return answer.out.strip() if answer.ok else f"user {uid}"


def probe(host: Host) -> list[str]:
    """Each as a clause, such as `pbs_mom runs`."""
    names: set[str] = set()
    uids: set[str] = set()
    for directory in host.paths("/proc", "[0-9]*"):
        names.add(host.read(f"{directory}/comm").strip())
        uids.update(SESSION.findall(host.read(f"{directory}/cgroup")))
    own = {os.environ.get("SUDO_UID", ""), *SESSION.findall(host.read("/proc/self/cgroup"))}
    others = sorted(uid for uid in uids - own if int(uid) >= FIRST_PERSON_UID)
    running = workloads.probe(host)
    found = [f"{daemon.name} runs" for __, daemon in running.schedulers]
    found += [f"{program} runs" for program in upgrade.JOB_DAEMONS if program[:COMM_LENGTH] in names]
    if running.containers:
        found.append("containers run")
    return found + [f"{_user_name(host, uid)} is logged in" for uid in others]
