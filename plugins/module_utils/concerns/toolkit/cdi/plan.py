"""The one CDI spec: the units that make it, the options to make it with, and when it is out of date."""

from __future__ import annotations

from typing import Collection, Iterable

from ....base import changes, layout
from ....base.errors import NodeError
from ....base.text import is_before
from ....base.unreadable import is_recorded
from ....node_state import State
from ....system.systemd.boot_order import BootOrder
from .. import catalog
from ..catalog import KINDS, PODMAN
from ..state import CdiSpec, Engine

FLAGS_VARIABLE = "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS"


def before_07(engines: Iterable[Engine]) -> list[Engine]:
    """The engines that read specs, and drop a whole file over one field of CDI 0.7."""
    return [each for each in engines if each.reads_cdi and is_before(each.version, KINDS[each.name].cdi_07_since)]


def is_too_new(spec: CdiSpec, engines: Iterable[Engine]) -> bool:
    return bool(spec.version and before_07(engines)) and not is_before(spec.version, "0.7")


def arguments(state: State, settings: dict[str, str], has_own_dev: bool, form: str = "yaml") -> list[str]:
    """The options of `nvidia-ctk cdi generate`, which must repeat the flags in nvidia-cdi-refresh's `settings`."""
    words = [f"--format={form}"]
    if state.driver.root != "/":
        words.append(f"--driver-root={state.driver.root}")
    if state.driver.root != "/" and not has_own_dev:
        if is_before(state.toolkit.version, catalog.HAS_DEV_ROOT):
            raise NodeError(
                f"A CDI spec for the driver under {state.driver.root} needs container toolkit {catalog.HAS_DEV_ROOT} "
                f"or later, and this is {state.toolkit.version}. "
                "Upgrade it, or set nvidia_container_toolkit_cdi: false."
            )
        words.append("--dev-root=/")
    if before_07(state.engine_details.values()) and not is_before(state.toolkit.version, catalog.WRITES_CDI_07):
        flags = (*settings.get(FLAGS_VARIABLE, "").split(","), catalog.NO_ADDITIONAL_GIDS)
        words += [f"--feature-flag={each}" for each in dict.fromkeys(flags) if each]
    return words


def own_spec(state: State) -> CdiSpec | None:
    return next((each for each in state.cdi.specs if each.path == catalog.SPEC), None)


def is_hand_made(state: State, spec: CdiSpec) -> bool:
    return is_recorded(state.gaps, "cdi.specs.hand_made") and spec.hand_made


def _adds_uuids(state: State, spec: CdiSpec) -> bool:
    """Whether the spec has UUID names and ours has none, as when nvidia-cdi-refresh's settings ask for others."""
    ours = own_spec(state)
    if not ours or spec.missing or any(map(catalog.UUID_NAME.fullmatch, ours.names)):
        return False
    return any(map(catalog.UUID_NAME.fullmatch, spec.names))


def in_the_way(state: State, names: Collection[str]) -> list[str]:
    """Hand-made specs that would lose a device to one of ours with these names.

    A name that two specs of one directory share resolves in neither. One in /etc/cdi is no obstacle: ours
    leaves out the names that it claims.
    """
    theirs = (each for each in state.cdi.specs if each.hand_made and each.path.startswith(catalog.BOOT_SPECS))
    ours = set(names)
    return [
        each.path
        for each in theirs
        if (not ours.issuperset(each.names) if each.path == catalog.SPEC else not ours.isdisjoint(each.names))
    ]


def yields(state: State) -> bool:
    """Whether a hand-made spec has the place of ours."""
    if ours := own_spec(state):
        return ours.hand_made
    names = (name for each in state.cdi.specs for name in each.names)
    return bool(in_the_way(state, [each for each in names if catalog.GENERATED_NAME.fullmatch(each)]))


def rivals(state: State, image: bool) -> list[str]:
    """The specs that nvidia-ctk made and ours replaces. In an image, any outside /run is the builder's."""
    if not image and yields(state):
        return []
    kept = catalog.SPEC if state.systemd.running or not image else ""
    generated = (each for each in state.cdi.specs if each.path != kept and not each.hand_made)
    return [each.path for each in generated if image or not _adds_uuids(state, each)]


def has_no_device(state: State) -> bool:
    """Whether every GPU is in MIG mode with no instance. nvidia-ctk leaves those out, and fails if none is left."""
    return bool(state.smi.gpus) and all(gpu.mig and not gpu.condition.mig_devices for gpu in state.smi.gpus)


def is_covered(state: State) -> bool:
    """Whether ours is absent, and hand-made specs in /etc/cdi have names of each kind that it would have."""
    if own_spec(state) or not is_recorded(state.gaps, "cdi.specs.claims"):
        return False
    claimed = {name for each in state.cdi.specs for name in each.claims}
    has_index = any(name[0].isdigit() for name in claimed)
    return "all" in claimed and has_index and any(map(catalog.UUID_NAME.match, claimed))


def is_due(state: State) -> bool:
    spec = own_spec(state)
    if yields(state) or is_covered(state):
        return False
    if has_no_device(state):
        return spec is not None
    if not spec or spec.missing or spec.outdated or in_the_way(state, spec.names):
        return True
    return is_too_new(spec, state.engine_details.values())


def needs_work(state: State, image: bool) -> bool:
    watching = state.systemd.active.get(catalog.REFRESH_PATH) == "active"
    unwatched = catalog.REFRESH_PATH in state.cdi.units and state.systemd.running and not watching
    return bool(rivals(state, image)) or (not image and (is_due(state) or unwatched))


def _drop_in(unit: str) -> str:
    return changes.drop_in_path(unit, catalog.CDI_DROP_IN)


def no_units() -> list[changes.Change]:
    ours = (changes.enabled(layout.CDI_SERVICE).path, changes.unit_path(layout.CDI_SERVICE))
    drop_ins = (_drop_in(catalog.REFRESH_SERVICE), _drop_in(catalog.MIG_MANAGER), catalog.PODMAN_DROP_IN)
    return [changes.RemoveFile(path) for path in (*ours, *drop_ins)]


def podman_needs_drop_in(state: State) -> bool:
    version = state.engine_details[PODMAN].version if PODMAN in state.engine_details else ""
    has_setting = not is_before(version, catalog.PODMAN_HAS_SPEC_SETTING)
    return has_setting and is_before(version, catalog.PODMAN_READS_BOOT_SPECS_AGAIN)


def units(state: State, consumers: list[str]) -> list[changes.Change]:
    """Our unit, between the wait for the GPUs and the target, and a drop-in with which NVIDIA's runs our step."""
    order, theirs = BootOrder.of(state, consumers), state.cdi.units
    order.add(layout.READY_SERVICE, layout.CDI_SERVICE)
    later = [unit for unit in (layout.READY_TARGET, *consumers) if order.add(layout.CDI_SERVICE, unit)]
    after = layout.CDI_SERVICE if order.add(layout.CDI_SERVICE, catalog.REFRESH_SERVICE) else ""
    unit = changes.unit_path(layout.CDI_SERVICE)
    planned = [
        changes.rendered(unit, "gpunode-cdi.service.j2", later=later, timeout=catalog.GENERATE_TIMEOUT + 30),
        changes.enabled(layout.CDI_SERVICE),
        changes.rendered(_drop_in(catalog.REFRESH_SERVICE), "refresh.conf.j2", after=after),
    ]
    if catalog.MIG_MANAGER in theirs:
        planned.append(changes.rendered(_drop_in(catalog.MIG_MANAGER), "mig-manager.conf.j2"))
    if podman_needs_drop_in(state):
        planned.append(changes.rendered(catalog.PODMAN_DROP_IN, "podman.conf.j2", directory=catalog.BOOT_SPECS))
    # The packages enable it only while systemd runs.
    if catalog.REFRESH_PATH in theirs:
        planned.append(changes.enabled(catalog.REFRESH_PATH, theirs[catalog.REFRESH_PATH]))
    return planned
