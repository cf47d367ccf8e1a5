"""DCGM and its exporter: packages, units and files."""

from __future__ import annotations

from typing import Iterable

from ...system.gpus.catalog import cuda, gpus

# Alone, this is the name of DCGM 3, which conflicts with 4.
FAMILY = "datacenter-gpu-manager"
STEM = f"{FAMILY}-4"
CORE, PROPRIETARY = f"{STEM}-core", f"{STEM}-proprietary"
EXPORTER = f"{FAMILY}-exporter"
# All of these need one version.
TIED = rf"{STEM}-\S+"
FIRST_CUDA = 11
# The last CUDA that DCGM 3 has plugins for, and the last that runs on Volta and older.
LAST_OLD_CUDA = 12

# The exporter ends unless the loader's cache lists it, and DCGM's packages do not run ldconfig.
LIBRARY = "libdcgm.so.4"
DROP_IN = "50-gpunode-dcgm.conf"
COUNTERS = "/etc/dcgm-exporter/default-counters.csv"

RECORD = "/var/lib/gpunode/dcgm.json"
RECORD_SCHEMA = 1
RESTART_DUE = "/run/gpunode/dcgm-restart-due"
APT_REPOSITORY = "/etc/apt/sources.list.d/gpunode-dcgm.sources"
APT_KEY = "/etc/apt/keyrings/gpunode-dcgm.asc"


def cuda_majors(branch: int, device_ids: Iterable[str]) -> list[int]:
    """The CUDA majors whose plugins these GPUs need under this driver branch. None if DCGM 4 cannot use the driver."""
    major = int(cuda.release_of(branch).partition(".")[0] or 0)
    needed = {min(major, LAST_OLD_CUDA) if int(each, 16) < gpus.TURING else major for each in device_ids}
    return sorted(needed or {major}) if major >= FIRST_CUDA else []


def variant(major: int) -> str:
    return f"{STEM}-cuda{major}"
