"""What `doctor_info` returns on the hosts of a fleet, from the real checks on ready-made states."""

from dataclasses import replace
from itertools import chain, repeat

from plugins.module_utils.base import causes
from plugins.module_utils.base.finding import report
from plugins.module_utils.concerns.settings.state import Tuning
from plugins.module_utils.system.gpus.state import MigDevice, Smi, SmiGpu
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.traits import traits
from plugins.module_utils.workflows.provision.activation import reboot_reasons
from tests.unit.builders import BARE, HEALTHY, NEW_KERNEL, VERSION, changed, gpu, kernel, kernels

CREATED = "2026-01-02T03:04:05Z"
OLD_DRIVER = "535.247.01"


def result(state):
    findings = causes.arranged(diagnose.diagnose(state))
    return {**report(findings), "node": traits(state), "reboot_reasons": reboot_reasons(state)}


def with_h100s(count):
    gpus = tuple(gpu("2330", slot=f"1{number}") for number in range(count))
    listed = tuple(SmiGpu(each.address, "NVIDIA H100 80GB HBM3", minor=0, persistence=True) for each in gpus)
    return changed(HEALTHY, gpus=gpus, smi={"gpus": listed})


def tuned(*settings, name="NVIDIA H100 80GB HBM3"):
    """Eight H100s. Each setting is a GPU's power limit and its MIG devices, and the last stands for the rest."""
    state = with_h100s(8)
    listed = tuple(
        replace(
            each,
            name=name,
            tuning=Tuning(power_limit=watts),
            mig=bool(profiles),
            mig_devices=tuple(MigDevice(at, at, 0, profile=profile) for at, profile in enumerate(profiles)),
        )
        for each, (watts, *profiles) in zip(state.smi.gpus, chain(settings, repeat(settings[-1])))
    )
    return changed(state, smi={"gpus": listed})


def unreachable(name):
    said = f"Failed to connect to the host via ssh: ssh: connect to host {name} port 22: No route to host"
    return {"unreachable": True, "msg": said}


H100 = with_h100s(8)
NO_SMI = Smi("failed", "Failed to initialize NVML: Driver/library version mismatch")
MISMATCH = changed(H100, driver={"loaded_version": OLD_DRIVER}, smi=NO_SMI)
NOT_READY = changed(H100, systemd={"active": {**H100.systemd.active, "gpunode-ready.target": "inactive"}})
NEWER_KERNEL = changed(H100, kernels=kernels(kernel(NEW_KERNEL, VERSION)))
NO_GPU = changed(BARE, gpus=())
NO_SUDO = {"failed": True, "msg": "Missing sudo password"}


def three():
    return {"gpu1": result(H100), "gpu2": result(MISMATCH), "gpu3": unreachable("gpu3")}


def many(size):
    """In every 500 hosts, 18 fail, 4 are not examined, 5 warn, and 4 others differ."""
    healthy, t4, no_gpu = map(result, (H100, HEALTHY, NO_GPU))
    places = {
        **dict.fromkeys((*range(101, 117), 340), result(MISMATCH)),
        77: result(changed(H100, smi={"gpus": H100.smi.gpus[:7]})),
        **dict.fromkeys((5, 6, 7, 250, 251), result(NOT_READY)),
        **dict.fromkeys((30, 31, 32), result(NEWER_KERNEL)),
        204: result(with_h100s(7)),
        400: NO_SUDO,
    }
    fleet = {}
    for number in range(size):
        place, name = number % 500, f"gpu{number:03}"
        if place >= 460:
            fleet[f"{'login' if place >= 498 else 'infer'}-{number}.example.org"] = no_gpu if place >= 498 else t4
        else:
            fleet[name] = unreachable(name) if place in (200, 201, 202) else places.get(place, healthy)
    return fleet
