"""Gives the GPUs a MIG layout: all that can be refused is refused first, and a failure is undone."""

from __future__ import annotations

from typing import Callable, Collection, Mapping, Sequence

from ...base.actions import Action
from ...base.errors import NodeError
from ...base.host import Host
from ...base.layout import COMMAND
from ...node_state import State
from ...system.gpus import devices
from ...system.gpus.apply import gpus, reset
from ...system.gpus.catalog.daemons import MPS_UNIT
from ...system.gpus.probe import hardware, smi
from ...system.steps.apply.perform import Stages, wait_until
from ...system.stored_config.catalog import SETTINGS
from ...system.systemd.probe.unit_files import Units
from ..toolkit.cdi import apply as cdi
from ..toolkit.cdi.plan import is_due as cdi_is_due
from . import actions, catalog, change, layout, names, probe
from .config import stored_layout
from .state import Board, Entry

# For a monitor's nvidia-smi to end, which has the GPUs open for a moment.
BUSY_TIMEOUT = 5
CHANGE_TIMEOUT = 180


def _listed(boards: Sequence[Board]) -> str:
    return ",".join(each.gpu.address for each in boards)


def is_in_effect(host: Host, state: State) -> bool:
    """Whether the GPUs have the stored layout with no mode pending, and no earlier change has left work."""
    wanted = layout.assigned(state, stored_layout(state))
    chosen = (each for each in probe.boards(host, state) if each.gpu.address in wanted)
    return (
        all(change.has(each, wanted[each.gpu.address]) and not change.is_pending(each.gpu) for each in chosen)
        and reset.owed(host) == reset.Owed()
        and not host.exists(catalog.REBOOT_DUE)
        and not (cdi_is_due(state) and cdi.follows_mig(host))
    )


class Partitioner:
    """One change of layout, real or predicted. `before` and `after` describe each GPU that the layout chooses."""

    def __init__(self, host: Host, entries: Sequence[Entry], driver_root: str | None = None) -> None:
        self._host, self._driver_root = host, driver_root
        self._refusal = ""
        self.done: list[str] = []
        self.warnings: list[str] = []
        self.actions: list[Action] = []
        self._destroyed: dict[int, str] = {}  # by the GPU's index, the instances that it had
        self._was_reset: list[int] = []
        self._refresh()
        self._wanted = layout.assigned(self.state, entries)
        self._first = self._layouts()
        self.before = self.after = self._lines()

    def _refresh(self) -> None:
        self.state = gpus.gather_facts(self._host, self._driver_root)
        self._boards = probe.boards(self._host, self.state)

    def _boards_at(self, addresses: Collection[str]) -> list[Board]:
        found = [each for each in self._boards if each.gpu.address in addresses]
        if len(found) < len(addresses):
            raise NodeError("nvidia-smi no longer lists every GPU. `gpunode doctor` names the cause.")
        return found

    def _lines(self) -> list[str]:
        return [f"{each}: {change.described(each)}" for each in self._boards_at(self._wanted)]

    def _layouts(self) -> dict[int, str]:
        return {each.index: change.described(each) for each in self._boards_at(self._wanted)}

    def _list_actions(self, paused: Sequence[str], layouts: Mapping[int, str]) -> None:
        changed = {index: text for index, text in layouts.items() if text != self._first[index]}
        self.actions[:0] = actions.of_change(paused, self._destroyed, self._was_reset, changed)

    def _chosen(self) -> list[tuple[Board, Entry]]:
        return [(each, self._wanted[each.gpu.address]) for each in self._boards_at(self._wanted)]

    def _differing(self) -> dict[str, Entry]:
        return {board.gpu.address: entry for board, entry in self._chosen() if not change.has(board, entry)}

    def _placed(self, changing: Mapping[str, Entry]) -> change.Placed:
        if any(each.devices for each in changing.values()):
            self._boards = probe.with_profiles(self._host, self.state, self._boards)
        return change.placed(self._boards_at(changing), changing)

    def _smi(self, *arguments: str) -> None:
        gpus.run_smi(self._host, self.state, *arguments, timeout=CHANGE_TIMEOUT)
        self.done.append(f"nvidia-smi {' '.join(arguments)}")

    def _require_possible(self, changing: Mapping[str, Entry], mps_runs: bool, assume_idle: bool = False) -> None:
        if managers := probe.managers(self._host, self.state, Units(self._host)):
            raise NodeError(change.rivalry(managers))
        self._placed(changing)
        busy: list[str] = []

        def free() -> bool:
            busy[:] = change.busy(probe.with_users(self._host, self.state, self._boards), changing, mps_runs)
            return not busy

        if not assume_idle and not wait_until(free, BUSY_TIMEOUT, BUSY_TIMEOUT / 2):
            raise NodeError(f"{'; '.join(busy)}. Drain the node or stop them, and run again. No GPU was changed.")

    def _set_mode(self, addresses: Collection[str], mode: bool) -> None:
        """Turns MIG on or off. The change stays pending on a GPU that cannot be reset."""
        if unset := [each for each in self._boards_at(addresses) if change.next_mode(each.gpu) != mode]:
            # A reset drops the settings, and MIG has ruled out a compute mode.
            if not mode or any(change.needs_reset(each, mode) for each in unset):
                reset.owe(self._host, "settings", [each.gpu.address for each in unset])
            arguments = ["-i", _listed(unset), "-mig", str(int(mode))]
            # Its exit status does not tell a mode that is set from one that is pending.
            result = smi.call(self._host, self.state.driver, arguments, CHANGE_TIMEOUT)
            self.done.append(f"nvidia-smi {' '.join(arguments)}")
            self._refresh()
            if any(change.next_mode(each.gpu) != mode for each in self._boards_at(addresses)):
                raise NodeError(f"`{self.done[-1]}` failed: {result.complaint}")
        if waiting := [each for each in self._boards_at(addresses) if each.gpu.mig != mode]:
            reset.owe(self._host, "settings", [each.gpu.address for each in waiting])
            self._refusal = reset.reset(self._host, self.state, [each.gpu for each in waiting])
            if not self._refusal:
                self.done.append(f"nvidia-smi -i {_listed(waiting)} -r")
                self._was_reset += [each.index for each in waiting]
            self._refresh()

    def _clear(self, boards: Sequence[Board]) -> None:
        if with_compute := [each for each in boards if any(instance.compute for instance in each.instances)]:
            self._smi("mig", "-i", _listed(with_compute), "-dci")
        if boards:
            self._smi("mig", "-i", _listed(boards), "-dgi")
            self._destroyed.update(
                {each.index: names.described(True, names.devices(each.instances)) for each in boards}
            )
            self._refresh()

    def _create(self, placed: change.Placed) -> None:
        """Creates the instances that are missing. GPUs that lack the same ones get them in one call."""
        calls: dict[tuple[str, ...], list[Board]] = {}
        for board in self._boards_at(placed):
            for arguments in change.gpu_instance_calls(board, placed[board.gpu.address]):
                calls.setdefault(arguments, []).append(board)
        for arguments, boards in calls.items():
            self._smi("mig", "-i", _listed(boards), *arguments)
        if calls:
            self._refresh()
        boards = self._boards_at(placed)
        rest = [(each, change.compute_instance_calls(each, placed[each.gpu.address])) for each in boards]
        for board, lacking in rest:
            for arguments in lacking:
                self._smi("mig", "-i", board.gpu.address, *arguments)
        if any(lacking for __, lacking in rest):
            self._refresh()

    def _partition(self, modes: Mapping[str, bool], place: Callable[[], change.Placed]) -> None:
        # MIG goes on first: that destroys nothing, and then every GPU tells its profiles.
        self._set_mode([address for address, mode in modes.items() if mode], True)
        placed = place()
        boards = self._boards_at(modes)
        self._clear([each for each in boards if not change.can_grow(each, placed.get(each.gpu.address, ()))])
        self._set_mode([address for address, mode in modes.items() if not mode], False)
        self._create({each.gpu.address: placed[each.gpu.address] for each in self._boards_at(placed) if each.gpu.mig})

    def _put_back(self, old: Board) -> str:
        address = old.gpu.address
        try:
            self._refresh()
            self._partition({address: bool(old.gpu.mig)}, lambda: {address: old.instances})
        except NodeError as error:
            return f"{old} could not get its old layout back: {error}"
        (now,) = self._boards_at([address])
        return "" if now.gpu.mig == old.gpu.mig else f"{old} gets its old mode back only with a reboot."

    def _change(self, changing: Mapping[str, Entry]) -> None:
        old = self._boards_at(changing)
        modes = {address: each.enabled for address, each in changing.items()}
        try:
            self._partition(modes, lambda: self._placed(changing))
            for board in self._boards_at(self._differing()):
                if board.gpu.mig == self._wanted[board.gpu.address].enabled:
                    raise NodeError(f"nvidia-smi reported success, but {board} has {change.described(board)}.")
        except NodeError as error:
            # One by one, so that a GPU that has failed does not keep the others from their old layout.
            outcome = " ".join(filter(None, map(self._put_back, old))) or "The old layout is back."
            raise NodeError(f"{str(error).rstrip('.')}. {outcome}") from error

    def _follow_up(self, changed: bool) -> None:
        """Renews the device nodes, the settings and the CDI spec. Without a change, a killed run may still owe them."""
        stages = Stages(self._host, lambda: hardware.gather_facts(self._host, self._driver_root))
        stages.run(devices.make_nodes)
        self.done += stages.done
        if reset.owed(self._host).settings and SETTINGS in self.state.parts:
            result = self._host.run([COMMAND, "boot", SETTINGS], CHANGE_TIMEOUT)
            if result.ok:
                reset.paid(self._host, "settings")
            else:
                self.warnings.append(f"The GPUs' settings are not back after the change: {result.complaint}")
        else:
            reset.paid(self._host, "settings")
        if renewed := cdi.follow_mig(self._host, self._driver_root, changed):
            self.done += renewed
            self.actions.append(cdi.NEW_SPEC)

    def _put_the_rest_back(self, changed: bool, at_boot: bool) -> None:
        """Follows up and resumes the daemons. Failures become `warnings`, so that none hides why the change failed."""
        try:
            self._follow_up(changed)
        except NodeError as error:
            self.warnings.append(str(error))
        finally:
            steps, failures = reset.resume(self._host, self.state, wait=not at_boot)
            self.done += steps
            self.warnings += failures

    @property
    def reboot_reasons(self) -> list[str]:
        waiting = [str(each) for each in self._boards_at(self._wanted) if change.is_pending(each.gpu)]
        if not waiting and reset.UNSTABLE in self._refusal:
            return [f"a reset did not complete ({self._refusal})"]
        why = self._refusal or "the reset had no effect"
        return [f"the MIG mode of {', '.join(waiting)} changes only with a reboot ({why})"] if waiting else []

    def predict(self, assume_idle: bool = False) -> None:
        changing = self._differing()
        daemons = reset.running_daemons(self._host) if changing else []
        if changing:
            self._require_possible(changing, MPS_UNIT in daemons, assume_idle)
            placed = self._placed(changing)
            for board in self._boards_at(changing):
                if not change.can_grow(board, placed.get(board.gpu.address, ())):
                    self._destroyed[board.index] = names.described(True, names.devices(board.instances))
                if change.needs_reset(board, changing[board.gpu.address].enabled):
                    self._was_reset.append(board.index)
            self.actions += [cdi.NEW_SPEC] if cdi.follows_mig(self._host) else []
        self._list_actions(
            daemons, {board.index: names.described(each.enabled, each.devices) for board, each in self._chosen()}
        )
        self.after = [f"{board}: {names.described(entry.enabled, entry.devices)}" for board, entry in self._chosen()]

    def apply(self, at_boot: bool = False) -> None:
        changing = self._differing()
        daemons = reset.running_daemons(self._host) if changing else []
        if changing:
            self._require_possible(changing, MPS_UNIT in daemons)
        failure = []
        try:
            self.done += reset.pause(self._host, self.state, daemons)
            matching = self._boards_at(self._wanted.keys() - changing.keys())
            for mode in (True, False):  # takes back a change that someone left pending
                self._set_mode([each.gpu.address for each in matching if each.gpu.mig == mode], mode)
            if changing:
                self._change(changing)
        except NodeError as error:
            failure = [str(error)]
        finally:
            self._put_the_rest_back(bool(changing), at_boot)
        if failure:
            raise NodeError(" ".join([*failure, *self.warnings]))
        self.after = self._lines()
        self._list_actions(daemons, self._layouts())
        if self.reboot_reasons:
            self._host.write(catalog.REBOOT_DUE, b"")
        elif not any(map(change.is_pending, self.state.smi.gpus)):
            self._host.remove(catalog.REBOOT_DUE)
        # At boot the target requires this step, and does not require the settings or CDI.
        if self.warnings and not at_boot:
            raise NodeError(f"The MIG layout is in place, but not all that goes with it. {' '.join(self.warnings)}")
