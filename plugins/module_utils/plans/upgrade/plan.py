"""Whether a node needs an upgrade and can have one, and what it would take."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from ...catalog import family, gpus, layout, mig, parts, platforms, upgrade
from ...catalog.platforms import DISTRO, RUNFILE
from ...errors import NodeError
from ...state.hardware import Holder
from ...state.node import State
from ..driver import existing, orders, settled
from ..driver import plan as driver
from ..driver.order import ABSENT, Order, Runfile, Signing
from ..driver.transactions import Outcome, Transaction
from . import chain
from .progress import Progress, Side, label
from .wishes import PREFIX, Wishes, digest

NOT_OURS = "The driver is someone else's, and stays. To take it over, set nvidia_driver_source."
MAY_REBOOT = "Allow a reboot with gpunode_reboot: true."
DISPLAY = "nvidia_drm is in use, and may not unload"


def installed(state: State) -> tuple[str, str]:
    """The libraries' version counts: the boot kernel may have no module, which is one reason to upgrade."""
    version, module_type = existing.installed(state)
    return state.driver.library_version or version, module_type


def awaits_reload(state: State) -> bool:
    version, module_type = installed(state)
    loaded = state.driver
    other_type = loaded.loaded_type != module_type and not state.kernels.second_versions
    return bool(loaded.loaded_version) and (loaded.loaded_version != version or other_type)


def in_use(state: State) -> str:
    loaded = state.driver.loaded_version, state.driver.loaded_type
    return label(*(loaded if awaits_reload(state) else installed(state)))


def _require_a_driver(state: State) -> None:
    platform = state.platform
    if not state.driver.library_version:
        raise NodeError("This node has no driver to upgrade. Install one with gpunode.core.provision.")
    if platform.dpkg_unfinished or (platform.record.source and not platform.record.complete):
        raise NodeError(
            "An earlier change of packages is unfinished, so there is no whole driver to go back to. "
            "Finish it with gpunode.core.provision, and upgrade then."
        )


def order_for(state: State, variables: dict[str, Any], progress: Progress) -> Order | None:
    """None for a driver that is someone else's."""
    if variables["image"]:
        raise NodeError("An image is not upgraded. Bake it again, with gpunode.core.bake.")
    if not progress.unfinished:
        _require_a_driver(state)
    order = orders.Request(state, variables).for_driver()
    if order and order.source == ABSENT:
        raise NodeError("nvidia_driver_state: absent is no upgrade. Remove the driver with gpunode.core.provision.")
    if not order and progress.unfinished:
        raise NodeError(f"The upgrade to {progress.after} is unfinished. Run again with the variables that began it.")
    return order


def is_needed(state: State, order: Order) -> bool:
    """Holds, graphics and the like are for `provision`, which drains nothing."""
    same = installed(state) == (order.version or order.preferred, order.module_type)
    same = same and order.source == state.platform.record.source
    same = same and (order.source != RUNFILE or settled.runfile_is_in(state, order))
    return order.newest or not same or awaits_reload(state)


def target(order: Order) -> str:
    return label(order.version or order.preferred or f"the newest of branch {order.branch}", order.module_type)


def require_prepared(progress: Progress, variables: dict[str, Any]) -> None:
    if progress.stage != upgrade.PREPARED and not progress.unfinished:
        raise NodeError("No upgrade is prepared on this node. Another run may have finished it: run again to see.")
    if progress.wishes != digest(variables):
        raise NodeError(f"Another run has since prepared this node for driver {progress.after}. Let one run at a time.")


def with_paused_manager(state: State, progress: Progress) -> State:
    """The drain ends the GPU Operator's MIG manager, which makes the instances when it starts again."""
    paused = progress.operator_mig and (progress.stage == upgrade.PREPARED or progress.unfinished)
    return replace(state, mig_managers=(*state.mig_managers, *[mig.OPERATOR_TITLE] * paused))


def require_paused_manager(state: State) -> None:
    if mig.OPERATOR_TITLE in state.mig_managers and chain.mig_gpus(state):
        raise NodeError(
            f"The MIG instances end with the driver, and {mig.OPERATOR_TITLE} still runs, so it would not make them "
            f"again. Have the drain stop its pod, as {PREFIX}drain: kubernetes does."
        )


def require_restorable(state: State) -> None:
    cut = chain.mig_gpus(state)
    if cut and parts.MIG not in state.parts and not state.mig_managers:
        raise NodeError(
            f"The MIG instances of {', '.join(cut)} end with the driver, and nothing on the node would make them "
            "again. Provision with nvidia_mig_layout first, or remove them."
        )


def _require_the_daemons_unit(state: State, order: Order) -> None:
    found = state.persistenced
    packaged = found.stock_unit_file and not found.stock_unit_file.startswith(layout.UNIT_DIRECTORY)
    in_use = found.roles or found.host_daemons
    if order.source == RUNFILE and not state.driver.from_runfile and packaged and in_use:
        raise NodeError(
            f"{found.stock_unit} would go with the packages, and a runfile brings none. "
            "Change to a runfile with gpunode.core.provision, which writes one."
        )


def require_possible(state: State, order: Order, wishes: Wishes) -> None:
    driver.require_possible(state, order)
    _require_the_daemons_unit(state, order)
    require_restorable(state)
    require_loadable(kernel_reason(state), wishes)


def can_be_fenced(order: Order) -> bool:
    """Whether this driver can be installed while modprobe refuses to load it."""
    return order.source != RUNFILE or order.branch >= upgrade.FIRST_FENCED_RUNFILE


def kernel_reason(state: State, new: Side | None = None) -> str:
    """Why the running kernel will have no module of the new driver. The packages tell more, once they are chosen."""
    running = state.kernels.get(state.kernels.running)
    if not running.bootable:
        return f"kernel {running.release} is running and no longer installed"
    if not new or running.release == state.kernels.boot or (running.headers and not new.precompiled):
        return ""
    # A deb has the release in its name, and an rpm in its version.
    rpms = running.release.rpartition(".")[0]
    served = any(name.endswith(running.release) or version == rpms for name, version in new.packages.items())
    return "" if served else f"the new driver cannot be had for kernel {running.release}, which is running"


def require_loadable(reason: str, wishes: Wishes) -> None:
    if reason and not wishes.reboot:
        raise NodeError(f"The upgrade needs a reboot: {reason}. {MAY_REBOOT}")


def former_side(state: State, signing: Signing) -> Side:
    """The driver that is there. Its files, and what is kept of it, are added later."""
    record = state.platform.record
    ours = orders.is_ours(state)
    version, module_type = installed(state)
    source = RUNFILE if state.driver.from_runfile else record.source if ours else DISTRO
    members = state.platform.driver_packages
    order = Order(
        source,
        gpus.branch_of(version),
        module_type,
        version,
        graphics=record.graphics if ours else True,
        second_type=version in state.kernels.second_versions,
        signing=signing if source == RUNFILE else Signing(),  # packages go by DKMS's own settings
        runfile=Runfile(sha256=record.checksum * ours),
    )
    precompiled = record.precompiled if ours else any(family.matches(family.PRECOMPILED, name) for name in members)
    return Side(order, precompiled, {name: each.version for name, each in members.items()})


def new_side(state: State, order: Order, planned: Transaction, outcome: Outcome) -> Side:
    named = {*dict(planned.install), *planned.pins}
    staying = {
        name: each.version
        for name, each in state.platform.driver_packages.items()
        if name not in (*outcome.removes, *planned.remove) and (name in named or not planned.clean_slate)
    }
    return Side(replace(order, version=planned.version), planned.precompiled, {**staying, **outcome.installs})


def former_runfile(state: State, former: Order, new: Order, wishes: Wishes) -> Runfile:
    """A mirror that has the new runfile is likely to have the former one beside it."""
    beside = new.runfile.url.replace(new.version, former.version) if new.source == RUNFILE else ""
    nvidias = platforms.RUNFILE_URL.format(version=former.version, architecture=state.platform.architecture)
    return Runfile(
        wishes.former_runfile_url or beside or nvidias, wishes.former_runfile_sha256 or former.runfile.sha256
    )


def require_another_driver(progress: Progress) -> None:
    """`provision` replaces a driver's files while it stays loaded."""
    former = progress.former.order
    if progress.before != progress.after == label(former.version, former.module_type):
        raise NodeError(
            f"There is no way back to driver {progress.before}: its files were replaced before this upgrade began. "
            "Run again with its version, to upgrade to it."
        )


def no_way_back(before: str, causes: Sequence[str]) -> NodeError:
    return NodeError(
        f"There would be no way back to driver {before}. {' '.join(causes)} "
        f"To upgrade all the same, set {PREFIX}without_rollback: true."
    )


def steps(state: State, wishes: Wishes, holders: Sequence[Holder], display: bool) -> list[str]:
    """Those after the download, for people."""
    running = [unit for unit in chain.units(state, wishes.stop_units) if unit in state.systemd.active]
    restored = [*state.parts, *["CDI"] * state.cdi.managed]
    reason = kernel_reason(state) or DISPLAY * display
    policy = f"wait for {wishes.holders_timeout} s at most" if wishes.holders == upgrade.WAIT else wishes.holders
    return [
        f"The GPUs are held by {', '.join(map(str, holders))}. If so after the drain: {policy}."
        if holders
        else "Nothing else holds the GPUs now.",
        f"Stop: {', '.join(running) or 'no unit'}.",
        f"A reboot is foreseen, and is {'' if wishes.reboot else 'not '}allowed: {reason}."
        if reason
        else "Unload the modules, bar them while the packages change, and load the new ones. No reboot is foreseen.",
        *(
            f"{unit} loads the modules at boot, and is not run again: options that it gives wait for the next boot."
            for unit in state.systemd.module_loaders
        ),
        f"Start the units again{' and restore: ' * bool(restored)}{', '.join(restored)}.",
        "Verify with the doctor and a CUDA kernel, and roll back if that fails.",
    ]
