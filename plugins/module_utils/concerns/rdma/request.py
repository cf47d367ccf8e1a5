"""Which stack a node is to get, whether that is work, and the refusals that come first."""

from __future__ import annotations

from dataclasses import replace

from ...base import values
from ...base.errors import NodeError
from ...base.frozen import frozen
from ...node_state import State
from ...system.adapters.catalog import AMAZON, MELLANOX
from ...system.packages.catalog.family import version_key
from ...system.packages.supported import system_of
from ...system.processes import gpu_work
from ...system.role_variables import Values
from ..driver import kernel
from . import catalog
from .catalog import AUTO, DISTRO, DOCA, EFA, MLNX_OFED, TITLES

DEFAULTS = {
    DOCA: (catalog.DOCA_VERSION, catalog.DOCA_URL, catalog.DOCA_FINGERPRINT),
    EFA: (catalog.EFA_VERSION, catalog.EFA_URL, catalog.EFA_FINGERPRINT),
}
VENDORS = {DOCA: MELLANOX, EFA: AMAZON}


@frozen
class Request:
    source: str  # distro, doca or efa
    version: str = ""
    url: str = ""
    fingerprint: str = ""
    unasked: bool = False  # `auto` chose it, so a failure fails no run
    image: bool = False
    interrupt_jobs: bool = False
    manage_repositories: bool = True  # whether EPEL may be added, for DKMS
    must_sign: bool = False
    signing_key: str = ""
    signing_certificate: str = ""

    @property
    def title(self) -> str:
        return f"{TITLES[self.source]} {self.version}".strip()


def _of_vendor(state: State, source: str, variables: Values) -> Request:
    """Without a version, the one that is there stays."""
    version, url, fingerprint = DEFAULTS[source]
    names = [f"rdma_{source}_{each}" for each in ("version", "url", "key_fingerprint")]
    asked = values.matching(names[0], variables[names[0]], r"(\d+\.\d+\.\d+)?", f"a version such as {version}")
    stack, record = state.rdma, state.rdma.record
    begun = record.version if record.source == source and not record.complete else ""
    return Request(
        source,
        asked or begun or (stack.version if stack.kind == source else version),
        values.url(names[1], values.text(variables[names[1]]) or url),
        values.fingerprint(names[2], values.text(variables[names[2]]) or fingerprint),
    )


def runs_only_pods(state: State) -> bool:
    """Containers bring their own libraries, and an operator or the image sees to the kernel's modules."""
    units = state.systemd.active
    return any(f"{name}.service" in units for name in catalog.AGENTS) and "slurmd.service" not in units


def _fitting(state: State) -> str:
    """The source that `auto` takes. Empty where the node's stack is someone else's, or it needs none."""
    stack, record = state.rdma, state.rdma.record
    if record.source and (not record.complete or record.source == stack.kind):
        return record.source
    # Given the libraries, NCCL would leave TCP for a plain server's card, whose network may not carry RoCE.
    if stack.kind not in ("", DISTRO) or not stack.for_fabric:
        return ""
    needs_modules = stack.without_device and lacks_modules(state)
    if runs_only_pods(state):
        return DISTRO if needs_modules else ""
    if any(each.is_efa for each in state.adapters.functions):
        # libibverbs alone is no sign of a choice: tcpdump and iptables bring it along.
        return "" if stack.libfabric or catalog.BOOT_PACKAGE in state.platform.packages else EFA
    return "" if stack.has_verbs and not needs_modules else DISTRO


def read(state: State, source: str, variables: Values) -> Request | None:
    """The stack to have, if it is the role's to install. All variables are checked, whichever that is."""
    requests = {DISTRO: Request(DISTRO), **{each: _of_vendor(state, each, variables) for each in DEFAULTS}}
    found = requests.get(_fitting(state) if source == AUTO else source)
    secure_boot = values.switch("nvidia_driver_secure_boot", variables["nvidia_driver_secure_boot"])
    manage = values.switch("nvidia_driver_manage_repositories", variables["nvidia_driver_manage_repositories"])
    return found and replace(
        found,
        unasked=source == AUTO,
        image=variables["image"],
        interrupt_jobs=variables["interrupt_jobs"],
        manage_repositories=manage is not False,
        must_sign=state.kernels.signatures_enforced and not variables["image"] and secure_boot is not False,
        signing_key=values.text(variables["nvidia_driver_signing_key"]),
        signing_certificate=values.text(variables["nvidia_driver_signing_certificate"]),
    )


def lacks_modules(state: State) -> bool:
    """Whether the kernel keeps its RDMA modules in a package that is not installed, as Ubuntu's cloud kernels do."""
    return kernel.RDMA_MODULE in state.kernels.get(state.kernels.boot).lacks


def required_packages(state: State, request: Request) -> tuple[str, ...]:
    libraries = catalog.LIBRARIES[system_of(state).package_manager]
    return libraries if request.unasked else (*libraries, catalog.BOOT_PACKAGE)


def _is_unfinished(state: State) -> bool:
    return bool(state.rdma.record.source) and not state.rdma.record.complete


def changes_stack(state: State, request: Request) -> bool:
    """Whether a vendor's libraries and modules take the place of those that jobs may be using."""
    is_there = (state.rdma.kind, state.rdma.version) == (request.source, request.version)
    is_minimal = request.source == EFA and not (request.unasked or state.rdma.libfabric)
    return request.source != DISTRO and (not is_there or is_minimal or _is_unfinished(state))


def loose_packages(state: State) -> list[str]:
    packages = state.platform.packages
    return [name for name in state.rdma.record.holds if name in packages and not packages[name].held]


def is_due(state: State, request: Request) -> bool:
    stack = state.rdma
    if request.source == DISTRO:
        untried = lacks_modules(state) and stack.record.kernel != state.kernels.boot
        lacking = set(required_packages(state, request)).difference(state.platform.packages)
        return bool(lacking) or untried or _is_unfinished(state) or stack.kind not in ("", DISTRO)
    is_ours = stack.record.source == request.source
    needs_care = state.kernels.boot in stack.unbuilt or bool(loose_packages(state))
    return changes_stack(state, request) or (is_ours and needs_care)


def require_idle(state: State, request: Request, change: str) -> None:
    if request.interrupt_jobs:
        return
    if jobs := gpu_work.gpu_work(state):
        raise NodeError(gpu_work.refusal(jobs, change, "Drain the node first."))
    if state.rdma.users and not request.image:  # in a chroot, they would be the builder's
        raise NodeError(
            f"The RDMA adapters are in use by {gpu_work.listed(state.rdma.users)}, and this run would {change}. "
            "Run again once they have ended, or give consent with gpunode_interrupt_jobs: true."
        )


def _require_no_file_system(state: State, request: Request) -> None:
    if state.rdma.file_systems and not (request.interrupt_jobs or request.image):
        raise NodeError(
            f"{' and '.join(state.rdma.file_systems)} is built against the present RDMA stack, so with {request.title} "
            "its file system may not mount after the next boot. Give consent with gpunode_interrupt_jobs: true, and "
            "build it anew before you reboot."
        )


def require_possible(state: State, request: Request) -> None:
    stack, title = state.rdma, request.title
    if stack.kind in (MLNX_OFED, DOCA, EFA) and stack.kind != request.source:
        raise NodeError(
            f"This node has {TITLES[stack.kind]} {stack.version}, which {title} cannot be installed over. "
            "Keep it with rdma_source: existing, or remove it with its own uninstaller first."
        )
    if request.source == DISTRO:
        return
    vendors = {each.vendor for each in state.adapters.functions if not each.reserved}
    if vendors and VENDORS[request.source] not in vendors and not request.image:
        raise NodeError(f"This node's adapters are not those that {title} drives. Set rdma_source: auto.")
    if request.source == DOCA and state.platform.id not in catalog.DOCA_FOLDERS:
        raise NodeError(f"No repository of DOCA is known for {state.platform.name}. Set rdma_source: distro.")
    if request.source == stack.kind == EFA and version_key(request.version) < version_key(stack.version):
        raise NodeError(
            f"The EFA installer keeps newer packages, so it cannot go back from {stack.version} to {request.version}. "
            "Run `efa_installer.sh --uninstall` first, or leave rdma_efa_version out."
        )
    if request.must_sign and not (request.signing_key or state.kernels.enrolled_key):
        raise NodeError(f"{title} has kernel modules. {kernel.NO_KEY}.")
    if changes_stack(state, request):
        kernel.require_space(state)
        require_idle(state, request, f"change the RDMA stack to {title}")
        if request.source == DOCA:  # EFA leaves ib_core as it is
            _require_no_file_system(state, request)
