"""The plan of the role nvidia_persistenced: the daemon's owner, and drop-ins that make every other unit harmless."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, Sequence

from ...base import changes, layout, values
from ...base.errors import NodeError
from ...base.layout import OWNER, PASS_THROUGH, STANDBY_SERVICE, STOCK_UNIT
from ...base.plan import Plan
from ...base.text import is_before
from ...node_state import State
from ...system.gpus.daemon_unit import own_unit
from ...system.role_variables import Context, RoleVariables, Values
from ...system.systemd.boot_order import BootOrder
from .daemon import harm, strays
from .state import Owner, Persistenced

# For these GPUs (GH200), setup_numa_auto_online() in the daemon's nvidia-numa.c writes to sysfs after the daemon has
# changed its user, and a refusal ends the daemon. That function is in the releases from each first to before each last.
COHERENT_GPUS = range(0x2340, 0x2380)
AFFECTED_RELEASES = (("535", "550.120"), ("555", "565"))
ACCOUNT = re.compile(r" (?:--user|--group|-u|-g)[ =]\S+")
# systemd would read quotes, specifiers and variables in a command anew.
PLAIN_COMMAND = re.compile(r"[\w/=.,:+ -]+")
# A pid file, or a process of the daemon's name, of which the kernel keeps 15 characters.
SIGN_OF_DAEMON = f"test -e {layout.DAEMON_PID_FILE} || grep -qsx {layout.DAEMON[:15]} /proc/[0-9]*/comm"


@dataclass(frozen=True)
class PersistencedPlan(Plan):
    owner: str = ""  # the unit that is to run the daemon
    keep_stray: bool = True  # a daemon that no unit runs is left running

    def for_activation(self) -> dict[str, Any]:
        return {"keep_stray": self.keep_stray}


def rivals(found: Persistenced) -> list[Owner]:
    """The other units that run the daemon now or will at the next boot."""
    holding = found.holding_units
    others = (owner for owner in found.owners if owner.unit != found.stock_unit and not owner.masked)
    return [owner for owner in others if owner.enabled or owner.unit in holding or owner.role == PASS_THROUGH]


def _idle(found: Persistenced) -> set[str]:
    """Units whose launch is conditional and did not fire. They displace no working daemon, now or in a later run."""
    holding = found.holding_units
    unmanaged = (each for each in rivals(found) if not each.role and each.unit not in holding)
    return {each.unit for each in unmanaged if each.unit in found.yields_to or (each.came_up_empty and found.reachable)}


def _leaving_alone(found: Persistenced, idle: set[str]) -> Persistenced:
    owners = tuple(each for each in found.owners if each.unit not in idle)
    yields_to = idle.union(found.yields_to).difference(each.unit for each in owners)
    return replace(found, owners=owners, yields_to=tuple(sorted(yields_to)))


def _refuse(found: Persistenced) -> None:
    claims = [f"{each.unit} ({each.command})" for each in rivals(found) if each.role != PASS_THROUGH]
    claims += [f"process {daemon.pid} in {daemon.unit or 'no unit'}" for daemon in strays(found)]
    if claims:
        raise NodeError(
            f"nvidia-persistenced is already run by {' and '.join(claims)}, so {STOCK_UNIT} would collide with it. "
            "Set nvidia_persistenced_on_conflict to adopt to keep that owner, or to replace to take over from it."
        )


def choose_owner(found: Persistenced, policy: str) -> Owner | None:
    """The vendor's unit to adopt; None when the stock unit does the job."""
    if policy == "fail":
        _refuse(found)
    holding = found.holding_units
    candidates = [each for each in rivals(found) if policy == "adopt" and (each.enabled or each.unit in holding)]
    # Units that stand aside run nothing, so one with other work must be the owner.
    busy = [each for each in candidates if each.other_commands]
    if len(busy) > 1:
        works = " and ".join(f"{each.unit} ({', '.join(each.other_commands)})" for each in busy)
        raise NodeError(
            f"{works} each start nvidia-persistenced among other work, which all but one would lose. "
            "Take the daemon out of all but one of them, and run again."
        )
    # An earlier choice stands, so that runs do not take turns.
    return min(
        busy or candidates, key=lambda each: (each.role != OWNER, each.unit not in holding, each.unit), default=None
    )


def _needs_root(state: State, image: bool, targets: Sequence[str]) -> bool:
    """Whether the daemon must run as root, as on a GH200.

    There any driver counts, since the daemon's release can differ from the driver's or change outside a run. An image
    for Arm that names no GPUs only may boot on one, so for that the driver's version decides.
    """
    device_ids = [*targets, *(gpu.device_id for gpu in state.own_gpus if not image)]
    if any(int(each, 16) in COHERENT_GPUS for each in device_ids):
        return True
    version = state.driver.library_version
    affected = any(not is_before(version, first) and is_before(version, end) for first, end in AFFECTED_RELEASES)
    return affected and image and not targets and state.platform.architecture == "aarch64"


def _root_command(state: State, image: bool, targets: Sequence[str]) -> str:
    """The stock unit's command without its user. Empty where the unit may stay as it is, or does more than that."""
    found = state.persistenced
    stock = next((each for each in found.owners if each.unit == found.stock_unit and each.how == "direct"), None)
    if not stock or not PLAIN_COMMAND.fullmatch(stock.command) or not _needs_root(state, image, targets):
        return ""
    return ACCOUNT.sub("", stock.command)


def _drop_in(unit: str) -> str:
    return changes.drop_in_path(unit, layout.PERSISTENCED_DROP_IN)


def _stock_unit(state: State) -> list[changes.Change]:
    """The changes that leave a unit of the stock name in place, unmasked and enabled."""
    stock = state.persistenced.stock_unit
    shipped, ours = state.persistenced.stock_unit_file, changes.unit_path(stock)
    if shipped:
        unmask = [] if shipped == ours else [changes.RemoveFile(ours)]
        return [*unmask, changes.enabled(stock, shipped)]
    return [own_unit(state), changes.enabled(STOCK_UNIT)]


def _standby(state: State, adopted: Owner | None) -> changes.Change:
    """Our fallback unit. A vendor's unit that can start the daemon may not do so on every machine and boot."""
    if not adopted or layout.DAEMON not in state.driver.programs:
        return changes.RemoveFile(changes.unit_path(STANDBY_SERVICE))
    return changes.rendered(
        changes.unit_path(STANDBY_SERVICE),
        "gpunode-persistenced.service.j2",
        program=state.driver.programs[layout.DAEMON],
        library_path=state.driver.library_path,
        owner=adopted.unit,
        directory=layout.STANDBY_DIRECTORY,
        no_daemon_yet=layout.exec_condition("no-daemon-yet", SIGN_OF_DAEMON),
    )


def _drop_ins(
    found: Persistenced, adopted: Owner | None, order: BootOrder, root_command: str
) -> dict[str, changes.Change]:
    owner = adopted.unit if adopted else found.stock_unit
    by_name = {each.unit: each for each in rivals(found)}
    providers = [owner, STANDBY_SERVICE] if adopted else [owner]
    order.add(layout.DEVICES_SERVICE, STANDBY_SERVICE)
    order.add(owner, STANDBY_SERVICE)
    drop_ins = {}
    for unit in dict.fromkeys((owner, found.stock_unit, *by_name)):
        after_devices = order.add(layout.DEVICES_SERVICE, unit)
        if unit != owner:
            template, earlier = "pass-through.conf.j2", providers
        elif adopted:
            template, earlier = "vendor-owner.conf.j2", []
        else:
            template, earlier = "stock-owner.conf.j2", list(found.yields_to)
        awaited = [each for each in earlier if order.add(each, unit)]
        vendor = by_name.get(unit)
        drop_ins[unit] = changes.rendered(
            _drop_in(unit),
            template,
            owner=owner,
            root_command=root_command,
            after_devices=after_devices,
            awaits=awaited and layout.awaits(awaited),
            job_timeout=layout.JOB_TIMEOUT,
            yields_to=list(found.yields_to),
            standby=STANDBY_SERVICE,
            standby_directory=layout.STANDBY_DIRECTORY,
            has_gpu=layout.exec_condition("has-gpu"),
            no_daemon_yet=layout.exec_condition("no-daemon-yet", "" if awaited else SIGN_OF_DAEMON),
            found_by=vendor.how if vendor else "",
            always_restarts=any(each.unit == unit and each.always_restarts for each in found.owners),
            stays_active=not vendor or vendor.stays_active,
            gpu_work_only=not vendor or all(name.startswith("nvidia") for name in vendor.other_commands),
        )
    return drop_ins


def _notes(found: Persistenced, owner: str) -> list[str]:
    idle = (each for each in rivals(found) if each.unit != owner and each.other_commands)
    return [
        f"{each.unit} stands aside for {owner}, so it no longer runs: {', '.join(each.other_commands)}."
        for each in idle
    ]


def _why_no_daemon(state: State) -> str:
    if state.driver.root != "/" and any(daemon.in_container for daemon in state.persistenced.daemons):
        return "A container brings the driver and runs nvidia-persistenced, so the host needs none."
    if not state.persistenced.stock_unit_file and layout.DAEMON not in state.driver.programs:
        return "nvidia-persistenced is not installed yet: run this role again once the driver is."
    return ""


def plan(state: State, variables: Values) -> PersistencedPlan:
    variable = "nvidia_persistenced_on_conflict"
    policy = values.choice(variable, variables[variable], ("adopt", "replace", "fail"))
    found = _leaving_alone(state.persistenced, _idle(state.persistenced) if policy == "adopt" else set())
    adopted = choose_owner(found, policy)
    note = "" if adopted else _why_no_daemon(state)
    if note:
        return PersistencedPlan(notes=[note])
    order = BootOrder.of(state, variables["consumers"])
    order.add(found.stock_unit, layout.READY_SERVICE)
    order.add(found.stock_unit, "multi-user.target")  # it is about to be enabled
    drop_ins = _drop_ins(found, adopted, order, _root_command(state, variables["image"], variables["target_gpus"]))
    owner = adopted.unit if adopted else found.stock_unit
    keep_stray = policy != "replace"
    if not (variables["image"] or variables["interrupt_jobs"]) and (reason := harm(state, owner, drop_ins, keep_stray)):
        raise NodeError(reason)
    outdated = [changes.RemoveFile(_drop_in(unit)) for unit in found.roles if unit not in drop_ins]
    # Units stand aside before the owner is written, so that a run cut short never leaves two owners enabled.
    aside = [file for unit, file in drop_ins.items() if unit != owner]
    return PersistencedPlan(
        owner=owner,
        files=[*aside, _standby(state, adopted), drop_ins[owner], *outdated, *_stock_unit(state)],
        notes=_notes(found, owner),
        keep_stray=keep_stray,
    )


class Variables(RoleVariables):
    recorded = ("nvidia_persistenced_on_conflict",)

    def unrecorded(self, context: Context) -> Values:
        found = context.state.persistenced
        aside = (each for each in found.owners if each.role == layout.PASS_THROUGH and each.unit != found.stock_unit)
        replaced = found.roles.get(found.stock_unit) == layout.OWNER and any(each.enabled for each in aside)
        return {"nvidia_persistenced_on_conflict": "replace" if replaced else "adopt"}
