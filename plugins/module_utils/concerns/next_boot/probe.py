"""Reads what the next boot will use: kernel, modules, initramfs and units. Nothing of the image is run."""

from __future__ import annotations

import posixpath
import re
from typing import Iterator, Sequence

from ...base import layout
from ...base.host import Host
from ...base.setting import Setting
from ...node_state import State
from ...system.gpus.probe import driver
from ...system.kernels.catalog import next_boot
from ...system.kernels.catalog.next_boot import NEED_A_GPU, NEED_THE_NETWORK
from ...system.kernels.probe import bootloader, dkms, in_use, initramfs, kernels, losses, modinfo, modprobe, secure_boot
from ...system.packages.catalog.driver_files import DKMS_TREE
from ...system.systemd.probe import commands, module_loaders
from ...system.systemd.probe.unit_files import Unit, Units, service_refusal
from .checks.next_boot import demanding_signatures
from .state import BootEntry, BootUnit, Initramfs, ModuleInfo, NextBoot

GPU_UNIT = re.compile(r"nvidia|^gpunode-")
NETWORK = "network-online.target"

MAX_CONFIG = 4 * 1024 * 1024
NVIDIA_MODULE = re.compile(r"^[ \t]*nvidia(?:[-_](?:uvm|modeset|drm|current|open)\S*)?[ \t\r]*$", re.MULTILINE)


def _programs(unit: Unit) -> list[str]:
    """Those that the unit runs itself, and whose failure is its own."""
    lines = (line for key in ("ExecCondition", *commands.START_KEYS) for line in unit.settings.get(key, ()))
    started = (re.match(r"""([-@:+!]*)["']?([^\s"']*)""", line) for line in lines)
    named = [found[2] for found in started if found and "-" not in found[1]]
    # That unit runs our command through the shell of its condition.
    return [*named, layout.COMMAND] if unit.name == layout.DEVICES_SERVICE else named


def _conditions(unit: Unit) -> list[str]:
    keys = (key for key in unit.settings if key.startswith("Condition") or key == "ExecCondition")
    values = (value.lstrip("| ") for key in keys for value in unit.settings[key])
    return [value for value in values if not value.startswith("!")]


def _refused(unit: Unit) -> tuple[str, ...]:
    refusal = service_refusal(unit.settings) if unit.name.endswith(".service") else ""
    return (f"systemd refuses it, since {refusal}",) if refusal else ()


def _lacks(host: Host, units: Units, unit: Unit) -> Iterator[str]:
    yield from _refused(unit)
    for program in dict.fromkeys(_programs(unit)):
        # A driver's container fills /run, and a unit may look for its program first.
        if not re.fullmatch(r"/(?!run/)[^%$]+", program) or program in _conditions(unit):
            continue
        interpreter = re.match(r"#! *(\S+)", host.read(program, 256))
        if not host.exists(program):
            yield f"{program} does not exist"
        elif interpreter and not host.exists(interpreter[1]):
            yield f"{interpreter[1]}, which runs {program}, does not exist"
    for name in (*unit.words("Requires"), *unit.words("BindsTo")):
        required = units.get(units.canonical(name))
        if required.masked or (name.endswith(".service") and GPU_UNIT.search(name) and not required.file):
            yield f"{name}, which it requires, is {'masked' if required.masked else 'missing'}"


def _needs_network(host: Host, unit: Unit) -> str:
    if NETWORK in unit.words("After"):
        return ""
    return next((each.program for each in commands.of_unit(host, unit) if each.program in NEED_THE_NETWORK), "")


def _gpu_program(unit: Unit) -> str:
    return next((name for name in map(posixpath.basename, _programs(unit)) if name in NEED_A_GPU), "")


def boot_units(host: Host, state: State) -> tuple[tuple[BootUnit, ...], dict[str, tuple[str, ...]]]:
    """The GPUs' units as systemd will read them, our drop-ins included, and the order of the whole boot."""
    units = Units(host, ours_apart=False)
    enabled = {name for name in units.started_at_boot(triggered=False) if units.get(name).file}
    bring_up = {*state.systemd.module_loaders, *(each.unit for each in state.persistenced.owners)}
    found = []
    for unit in map(units.get, sorted(enabled)):
        named = " ".join((unit.name, *unit.words("Requires")))
        if unit.name in bring_up or _gpu_program(unit) or GPU_UNIT.search(named):
            needs_gpu = "" if _conditions(unit) else _gpu_program(unit)
            needs_network = _needs_network(host, unit) if unit.name in bring_up else ""
            found.append(BootUnit(unit.name, True, tuple(_lacks(host, units, unit)), needs_gpu, needs_network))
        elif (unit.name in state.systemd.consumers or "nvidia" in unit.value("ExecStart")) and _refused(unit):
            found.append(BootUnit(unit.name, True, _refused(unit)))
    owners = [name for name, role in state.persistenced.roles.items() if role == layout.OWNER]
    expected = (name for name in (*state.systemd.own_units, *owners) if name not in enabled)
    found += [BootUnit(name, enabled=False) for name in expected]
    order = units.ordering(enabled)
    return tuple(found), {name: tuple(each for each in order.get(name, ()) if each in enabled) for name in enabled}


def _configs(host: Host, directories: Sequence[str]) -> dict[str, str]:
    """Path -> text. A file hides its namesakes in the later directories."""
    paths = {name: f"{each}/{name}" for each in directories[::-1] for name in host.names(each, "*.conf")}
    return {path: host.read(path, MAX_CONFIG) for path in paths.values()}


def _refusing(host: Host, rules: Sequence[modprobe.Rule]) -> tuple[Setting, ...]:
    """The rules that stop the driver. A site may stop all loads but those of a unit of its own."""
    stopped = [module for module in ("nvidia", "nvidia_uvm") if modprobe.refusing(rules, module)]
    forced = module_loaders.past_install_rules(host) if stopped else set()
    found = (rule for module in stopped for rule in modprobe.refusing(rules, module, module in forced))
    return tuple(dict.fromkeys(rule.setting for rule in found))


def _modules(host: Host, release: str) -> tuple[ModuleInfo, ...] | None:
    paths = (*kernels.module_files(host, release).values(), *kernels.proprietary_files(host, release).values())
    described = [modinfo.describe(host, path) for path in paths]
    return tuple(filter(None, described)) or None


def _missing_dependencies(host: Host, release: str, modules: Sequence[ModuleInfo]) -> tuple[str, ...]:
    listed = "".join(host.read(f"/lib/modules/{release}/modules.{each}") for each in ("dep", "builtin"))
    present = set(re.findall(r"/(\w+)\.ko", listed.replace("-", "_")))
    for_cuda = (each for each in modules if not re.search(r"-(?:drm|modeset|peermem)\.ko", each.path))
    needed = {name for each in for_cuda for name in each.depends if not name.startswith("nvidia")}
    return tuple(sorted(name for name in needed if name.replace("-", "_") not in present))


def _missing_firmware(host: Host, release: str, modules: Sequence[ModuleInfo]) -> tuple[str, ...]:
    def exists(name: str) -> bool:
        places = (f"{each.format(release)}/{name}" for each in next_boot.FIRMWARE_DIRECTORIES)
        return any(host.exists(place + suffix) for place in places for suffix in next_boot.FIRMWARE_SUFFIXES)

    return tuple(sorted({name for each in modules for name in each.firmware if not exists(name)}))


def _libraries(host: Host, directory: str) -> dict[str, str]:
    targets = (host.resolve(f"{directory}/{name}") for name in next_boot.LIBRARIES if directory)
    versioned = (re.fullmatch(rf".*\.so\.({driver.VERSION})", path) for path in targets if host.exists(path))
    return {found[0]: found[1] for found in versioned if found}


def _hardware_records(host: Host) -> Iterator[str]:
    for directory, names, pattern in next_boot.HARDWARE_RECORDS:
        for path in host.paths(directory, names):
            if found := re.search(pattern, re.sub(r"(?m)^[ \t]*#.*", "", host.read(path, MAX_CONFIG))):
                yield f"{path}: {found[0].strip().lstrip('=')}"


def _initramfs_path(state: State, entry: BootEntry) -> str:
    """The boot kernel's initramfs. The entry may name microcode before it, and additions after it."""
    boot = state.kernels.boot
    named = [f"/boot/{name}" for name in entry.initrds if boot in name and entry.release == boot]
    own = state.kernels.get(boot).initramfs
    return named[-1] if named and own not in named else own


def _first_program(entry: BootEntry) -> str:
    given = [option.partition("=")[2] for option in entry.options if option.startswith("rdinit=")]
    return given[-1] if given else initramfs.INIT


def _loaded_blindly(host: Host) -> tuple[str, ...]:
    texts = {} if host.exists(next_boot.NO_GPU_DROP_IN) else _configs(host, next_boot.MODULES_LOAD_DIRECTORIES)
    return tuple(path for path, text in texts.items() if NVIDIA_MODULE.search(text))


def _is_proven(host: Host, state: State, entry: BootEntry, initrd: str) -> bool:
    """Whether the next boot will repeat this one, which went well. That spares the seconds of unpacking."""
    boot, found = state.kernels.boot, state.driver
    works = state.smi.status == "ok" and "nvidia_uvm" in found.loaded_modules and "nouveau" not in found.loaded_modules
    if not works or boot != state.kernels.running or found.loaded_version != found.library_version:
        return False
    if set(entry.options) != set(bootloader.driver_options(host.read("/proc/cmdline"))):
        return False
    firmware = ("/lib/firmware", "/lib/firmware/nvidia", f"/lib/firmware/nvidia/{found.loaded_version}")
    rules = (path for each in modprobe.LASTING for path in (each, *host.paths(each)))
    modules = (*kernels.module_files(host, boot).values(), *kernels.proprietary_files(host, boot).values())
    inputs = ("/boot", initrd, *modules, f"/lib/modules/{boot}", *firmware, *rules)
    return in_use.is_as_booted(host, inputs)


def _entry(host: Host, running: bool) -> BootEntry:
    """The default entry. Under another loader than GRUB, a running machine's options are the best guess."""
    entry = bootloader.default_entry(host)
    if running and not entry.release:
        return BootEntry(options=bootloader.driver_options(host.read("/proc/cmdline")))
    return entry


def probe(host: Host, state: State, running: bool = False, thorough: bool = False) -> NextBoot:
    """Reads the next boot of a `running` node, or else of the image that the machine is or may become."""
    boot, version, entry = state.kernels.boot, state.driver.library_version, _entry(host, running)
    initrd, certificate = _initramfs_path(state, entry), state.platform.record.certificate
    proven = running and not thorough and _is_proven(host, state, entry, initrd)
    # On a node at work, a nouveau that is kept away in some other manner, or has no GPU to take, accounts for nothing.
    harmless = proven or (running and not {"nvidia", "nouveau"}.intersection(state.driver.loaded_modules))
    modules = None if proven else _modules(host, boot)
    unopened = proven or (running and not state.has_driver and boot == state.kernels.running)
    image, held = (Initramfs(initrd), None) if unopened else initramfs.read(host, initrd, _first_program(entry))
    forced = "\nCONFIG_MODULE_SIG_FORCE=y" in kernels.config(host, boot)
    signed = forced or state.kernels.signatures_enforced or bool(demanding_signatures(entry.options))
    units, ordering = boot_units(host, state)
    rules = modprobe.read(host, modprobe.LASTING)
    unified = (name for each in next_boot.UNIFIED_KERNELS for name in host.names(each, "*.efi"))
    return NextBoot(
        entry=entry,
        unified_kernel=any(unified),
        running=running,
        proven=proven,
        initramfs=image,
        modules=modules,
        missing_dependencies=_missing_dependencies(host, boot, modules or ()),
        missing_firmware=_missing_firmware(host, boot, modules or ()),
        dkms_trees=tuple(posixpath.relpath(each, DKMS_TREE) for each in dkms.trees(host, version)),
        dkms_error=dkms.build_error(host, version),
        forces_signatures=forced,
        demands_signatures=signed,
        certificate=secure_boot.certificate_in_hex(host, certificate) if certificate else "",
        has_nouveau=not harmless and "/nouveau.ko" in host.read(f"/lib/modules/{boot}/modules.dep"),
        blocking_rules=_refusing(host, rules),
        blacklisted=tuple(rule.setting for rule in modprobe.blacklisting(rules, "nvidia")),
        loaded_blindly=_loaded_blindly(host),
        libraries=_libraries(host, state.driver.library_directory),
        units=units,
        ordering=ordering,
        hardware_records=() if running else tuple(_hardware_records(host)),
        losses=losses.probe(host, state, signed, initrd, held) if running else (),
    )
