"""The files in which cloud-init and the agents of Azure and Google Cloud describe one instance."""

from __future__ import annotations

import re
from typing import Collection

from ...base.frozen import frozen

GOOGLE_MARK = "# Added by Google"
GOOGLE_METADATA = "metadata.google.internal"


@frozen
class AzureLaunch:
    """What Azure was told to give the instance."""

    hostname: str = ""
    user: str = ""
    has_password: bool = False
    keys: str = ""


def azure_launch(ovf: str) -> AzureLaunch:
    """From ovf-env.xml. A damaged one, from which no agent can have provisioned, says nothing."""
    if not ovf:
        return AzureLaunch()
    from xml.etree import ElementTree  # slow to import, and needed on Azure alone

    try:
        root = ElementTree.fromstring(ovf)
    except ElementTree.ParseError:
        return AzureLaunch()
    hostname, user, password = (
        root.findtext(f".//{{*}}{name}", "").strip() for name in ("HostName", "UserName", "UserPassword")
    )
    keys = "\n".join(each.text or "" for each in root.iterfind(".//{*}PublicKey/{*}Value"))
    return AzureLaunch(hostname, user, bool(password), keys)


def users_with_password(shadow: str) -> list[str]:
    return re.findall(r"(?m)^([^:\n]+):[^:!*\n]", shadow)


def _is_googles(line: str) -> bool:
    return line.rstrip().endswith(GOOGLE_MARK) and GOOGLE_METADATA not in line


def _host_names(line: str) -> list[str]:
    return line.partition("#")[0].split()[1:]


def google_names(hosts: str) -> list[str]:
    """The instance's names, from /etc/hosts."""
    return [name for line in filter(_is_googles, hosts.splitlines()) for name in _host_names(line)]


def without_host(hosts: str, names: Collection[str]) -> str:
    """/etc/hosts without Google's line for the instance, and without the loopback lines that have only its names."""
    short = {name.partition(".")[0] for name in names} - {"localhost"}

    def is_builders(line: str) -> bool:
        named = {name.partition(".")[0] for name in _host_names(line)}
        return _is_googles(line) or (line.startswith(("127.", "::1")) and bool(named) and named <= short)

    return "".join(line for line in hosts.splitlines(keepends=True) if not is_builders(line))


def without_project(boto: str) -> str:
    """boto.cfg without the project's number, where Google's agent wrote it. A clone's agent writes its own."""
    if not re.search(r"(?m)^service_account *= *default$", boto):
        return boto
    return re.sub(r"(?m)^default_project_id *= *[0-9]+\n", "", boto)
