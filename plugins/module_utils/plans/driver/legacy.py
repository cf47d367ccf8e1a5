"""The variables of NVIDIA's role nvidia.nvidia_driver: each is translated, or refused with its replacement."""

from __future__ import annotations

import re
from typing import Any

from ...catalog import family, gpus, platforms
from ...errors import NodeError
from .. import values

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


def _refuse(name: str, replacement: str) -> NodeError:
    return NodeError(f"{name} belongs to the role nvidia.nvidia_driver and has no such meaning here. {replacement}.")


def version_text(name: str, given: object) -> str:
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
    """A package's version on Ubuntu, and the name of a module stream on EL."""
    # Before ansible-core 2.19, the role's template has turned a number into text by now.
    given = float(old["package_version"]) if old.get("package_version_is_float") else old.get("package_version")
    typed = version_text("nvidia_driver_package_version", given)
    stream = re.fullmatch(r"([0-9]{3})-(open|dkms)", typed)
    if stream:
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


def translate(variables: dict[str, Any], package_manager: str, system_id: str) -> dict[str, str]:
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
