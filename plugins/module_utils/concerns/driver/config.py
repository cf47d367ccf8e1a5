"""The variables of nvidia_driver, cleaned and checked against each other.

Each variable of NVIDIA's role nvidia.nvidia_driver is translated, or refused with its replacement.
"""

from __future__ import annotations

import re
from typing import Any

from ...base import values
from ...base.errors import NodeError
from ...base.frozen import frozen
from ...system.gpus.catalog import gpus
from ...system.packages.catalog import branches, family, platforms
from .spec import ABSENT

PREFIX = "nvidia_driver_"
LATEST = "latest"
SOURCES = ("auto", platforms.EXISTING, platforms.NVIDIA, platforms.DISTRO, platforms.RUNFILE)
PATH = r"(/[\w.+/-]+)?"
_REPOSITORY = "Use nvidia_driver_repository_url, which ends before the distribution's folder"
_EPEL = "Set EPEL up before the run, or leave it to the role"
_KEY = "The key comes from nvidia_driver_repository_url and is checked against nvidia_driver_key_fingerprint"
REFUSED = {
    "nvidia_driver_module_file": "Use nvidia_modules_options, which are written to /etc/modprobe.d/gpunode.conf",
    "epel_package": _EPEL,
    "epel_repo_key": _EPEL,
    "nvidia_driver_rhel_cuda_repo_baseurl": _REPOSITORY,
    "nvidia_driver_ubuntu_cuda_repo_baseurl": _REPOSITORY,
    "nvidia_driver_rhel_cuda_repo_gpgkey": _KEY,
    "nvidia_driver_ubuntu_cuda_keyring_package": _KEY,
    "nvidia_driver_ubuntu_cuda_keyring_url": _KEY,
    "old_nvidia_driver_ubuntu_cuda_repo_gpgkey_id": _KEY,
    "nvidia_driver_ubuntu_packages": "Use nvidia_driver_graphics, or name the packages in nvidia_driver_packages",
    "nvidia_driver_ubuntu_cuda_package": "Use nvidia_driver_graphics, or name the packages in nvidia_driver_packages",
}
# Other roles use these names too, so they are only ours to refuse where the old role read them.
ONLY_WITH_DNF = ("epel_package", "epel_repo_key")
# What our variables are when nobody sets them.
UNSET = {"state": "present", "source": "auto", "module_type": "auto", "manage_repositories": "true"}


@frozen
class DriverConfig:
    absent: bool
    source: str
    branch: str  # digits, an alias, or empty
    version: str
    newest: bool
    module_type: str
    graphics: bool
    precompiled: bool | None
    hold_kernel: bool
    secure_boot: bool | None
    signing_key: str
    signing_certificate: str
    packages: tuple[str, ...]
    manage_repositories: bool
    repository_url: str  # empty for the one that the node has from us
    key_fingerprint: str
    runfile_url: str
    runfile_sha256: str


def runfile_address(name: str, given: object) -> str:
    """A runfile's URL. AWS and Google name their GRID drivers by s3:// and gs:// URLs, in public buckets."""
    typed = re.sub(r"^s3://([^/]+)/", r"https://\1.s3.amazonaws.com/", values.text(given))
    typed = re.sub(r"^gs://", "https://storage.googleapis.com/", typed)
    return typed and values.url(name, f"file://{typed}" if typed.startswith("/") else typed)


def runfile_checksum(name: str, given: object) -> str:
    pattern, expected = r"(?i)((sha256:)?[0-9a-f]{64})?", "the file's SHA-256, as 64 hex digits"
    return values.matching(name, given, pattern, expected)[-64:].lower()


def _version(given: object, runfile_url: str) -> str:
    typed = _version_text(f"{PREFIX}version", given).lower()
    pattern, expected = f"({family.VERSION}|{LATEST})?", f"a version such as '580.126.09', or {LATEST}"
    version = values.matching(f"{PREFIX}version", typed, pattern, expected)
    named = re.search(rf"-({family.VERSION})(?:-[a-z-]+)?\.run$", runfile_url)
    if named and version not in ("", named.group(1)):
        raise NodeError(f"{PREFIX}version is {version}, but {PREFIX}runfile_url names {named.group(1)}. Unset one.")
    return named.group(1) if named else version


def _branch(given: object, version: str) -> str:
    aliases = "|".join(branches.ALIASES)
    typed = re.sub(r"^r(?=[0-9])", "", values.text(given).lower())
    expected = f"a number such as {branches.DEFAULT}, or one of: {', '.join(branches.ALIASES)}"
    branch = values.matching(f"{PREFIX}branch", "" if typed == "auto" else typed, f"([0-9]{{3}}|{aliases})?", expected)
    if version and branch and gpus.branch_of(version) not in (branches.ALIASES.get(branch) or (int(branch),)):
        raise NodeError(f"{PREFIX}version {version} is not of {PREFIX}branch {branch}. Unset one of them.")
    return str(gpus.branch_of(version)) if version else branch


def read_config(variables: dict[str, Any], package_manager: str, system_id: str) -> DriverConfig:
    given = {name[len(PREFIX) :]: value for name, value in variables.items() if name.startswith(PREFIX)}
    given.update(_translate(variables, package_manager, system_id))

    def matching(name: str, pattern: str, expected: str) -> str:
        return values.matching(PREFIX + name, given[name], pattern, expected)

    def switch(name: str) -> bool | None:
        return values.switch(PREFIX + name, given[name])

    source = values.choice(f"{PREFIX}source", given["source"], SOURCES)
    runfile_url = runfile_address(
        f"{PREFIX}runfile_url", given["runfile_url"] if source in ("auto", platforms.RUNFILE) else ""
    )
    asked = _version(given["version"], runfile_url)
    version = "" if asked == LATEST else asked
    checksum = runfile_checksum(f"{PREFIX}runfile_checksum", given["runfile_checksum"])
    key, certificate = (matching(name, PATH, "a path on the node") for name in ("signing_key", "signing_certificate"))
    if bool(key) != bool(certificate):
        raise NodeError(f"{PREFIX}signing_key and {PREFIX}signing_certificate go together. Set both or neither.")
    return DriverConfig(
        absent=values.choice(f"{PREFIX}state", given["state"], ("present", ABSENT)) == ABSENT,
        source=platforms.RUNFILE if runfile_url else source,
        branch=_branch(given["branch"], version),
        version=version,
        newest=asked == LATEST,
        module_type=values.choice(f"{PREFIX}module_type", given["module_type"], ("auto", gpus.OPEN, gpus.PROPRIETARY)),
        graphics=bool(switch("graphics")),
        precompiled=switch("precompiled"),
        hold_kernel=bool(switch("hold_kernel")),
        secure_boot=switch("secure_boot"),
        signing_key=key,
        signing_certificate=certificate,
        packages=tuple(
            values.matching(f"{PREFIX}packages", name, r"\w[\w.+-]*\w", "a list of package names")
            for name in values.items(given["packages"])
        ),
        manage_repositories=switch("manage_repositories") is not False,
        repository_url=values.text(given["repository_url"])
        and values.url(f"{PREFIX}repository_url", given["repository_url"]),
        key_fingerprint=values.text(given["key_fingerprint"])
        and values.fingerprint(f"{PREFIX}key_fingerprint", given["key_fingerprint"]),
        runfile_url=runfile_url,
        runfile_sha256=checksum,
    )


def _refuse(name: str, replacement: str) -> NodeError:
    return NodeError(f"{name} belongs to the role nvidia.nvidia_driver and has no such meaning here. {replacement}.")


def _version_text(name: str, given: object) -> str:
    """A version as it was typed. YAML reads an unquoted 570.160 as 570.16, and nothing tells the two apart."""
    if isinstance(given, float):
        raise NodeError(f"{name} is the number {given}, which may have lost a zero. Put it in quotes.")
    return values.text(given)


def _require_supported(old: dict[str, Any], names: list[str], package_manager: str) -> None:
    for name in names:
        if name in REFUSED and (package_manager == "dnf" or name not in ONLY_WITH_DNF):
            raise _refuse(name, REFUSED[name])
    if values.text(old.get("module_params")):
        raise _refuse("nvidia_driver_module_params", "Use nvidia_modules_options, a mapping of option to value")
    if values.switch("nvidia_driver_persistence_mode_on", old.get("persistence_mode_on")) is False:
        raise _refuse("nvidia_driver_persistence_mode_on", "For no persistence, leave out the role nvidia_persistenced")
    suffix = values.text(old.get("ubuntu_packages_suffix"))
    if (suffix or "nvidia_driver_ubuntu_packages_suffix" in names) and suffix not in ("-server", "-server-open"):
        raise _refuse("nvidia_driver_ubuntu_packages_suffix", "Name the packages in nvidia_driver_packages")


def _require_same_consent(old: dict[str, Any], reboot: bool) -> None:
    skip = values.switch("nvidia_driver_skip_reboot", old.get("skip_reboot"))
    if skip == reboot:
        raise _refuse("nvidia_driver_skip_reboot", f"Use gpunode_reboot: {str(not skip).lower()}")


def _package_version(old: dict[str, Any]) -> dict[str, str]:
    """Translates `package_version`: a package's version on Ubuntu, and the name of a module stream on EL."""
    # Before ansible-core 2.19, the role's template has turned a number into text by now.
    given = float(old["package_version"]) if old.get("package_version_is_float") else old.get("package_version")
    typed = _version_text("nvidia_driver_package_version", given)
    if stream := re.fullmatch(r"([0-9]{3})-(open|dkms)", typed):
        return {"branch": stream.group(1), "module_type": gpus.OPEN if "open" in typed else gpus.PROPRIETARY}
    if typed and not family.driver_version(typed):
        raise _refuse("nvidia_driver_package_version", "Use nvidia_driver_branch or nvidia_driver_version")
    return {"version": family.driver_version(typed)} if typed else {}


def _meanings(old: dict[str, Any], package_manager: str, system_id: str) -> dict[str, dict[str, str]]:
    """Old name -> what it sets."""

    def either(name: str, variable: str, on: str, off: str) -> dict[str, str]:
        switch = values.switch(f"nvidia_driver_{name}", old.get(name))
        return {} if switch is None else {variable: on if switch else off}

    states = {"present": {}, "absent": {"state": "absent"}, "latest": {"version": "latest"}}
    state = values.choice("nvidia_driver_package_state", old.get("package_state") or "present", tuple(states))
    meanings = {
        "package_state": states[state],
        "package_version": _package_version(old),
        "add_repos": either("add_repos", "manage_repositories", "true", "false"),
    }
    if package_manager == "dnf" and old.get("rhel_branch"):
        meanings["rhel_branch"] = {"branch": values.text(old["rhel_branch"])}
    if system_id == "ubuntu":
        from_nvidia, use_open = "ubuntu_install_from_cuda_repo", "ubuntu_use_open_kernel_modules"
        meanings[from_nvidia] = either(from_nvidia, "source", platforms.NVIDIA, platforms.DISTRO)
        meanings[use_open] = either(use_open, "module_type", gpus.OPEN, gpus.PROPRIETARY)
        if old.get("ubuntu_packages_suffix") == "-server-open":
            meanings["ubuntu_packages_suffix"] = {"module_type": gpus.OPEN}
        if old.get("ubuntu_branch"):
            meanings["ubuntu_branch"] = {"branch": values.text(old["ubuntu_branch"])}
    return meanings


def _translate(variables: dict[str, Any], package_manager: str, system_id: str) -> dict[str, str]:
    """Our variables, without their prefix, as the old ones set them."""
    old = variables.get("legacy", {})
    _require_supported(old, variables.get("legacy_names", []), package_manager)
    _require_same_consent(old, bool(variables.get("gpunode_reboot")))
    translated = {}
    for name, meaning in _meanings(old, package_manager, system_id).items():
        for ours, value in meaning.items():
            given = values.text(variables[f"nvidia_driver_{ours}"]).lower()
            # In the old role too, a family's branch overrides nvidia_driver_branch.
            if ours != "branch" and given not in (UNSET.get(ours, ""), value):
                raise NodeError(f"nvidia_driver_{name} contradicts nvidia_driver_{ours}, which replaces it. Unset it.")
            translated[ours] = value
    return translated
