"""MIG: what NVIDIA's guide and nvml.h say, and who else has a hand in it."""

# Slices -> NVML's id of the compute instance profile.
COMPUTE_PROFILES = {1: 0, 2: 1, 3: 2, 4: 3, 6: 6, 7: 4}
MOST_SLICES = 7
# From this PCI device id on, the mode changes without a reset, and a reboot forgets it.
HOPPER = 0x2300

# Older drivers list no profiles while MIG is off. For these GPUs a layout can be checked all the same.
SMALLEST_GB = {"20b0": 5, "20f1": 5, "20b2": 10, "20b5": 10, "2330": 10, "2331": 10}
# Slices, suffix, id, how many at most, starts, and the places of memory, each of SMALLEST_GB.
SEVEN_SLICES = (
    (1, "", 19, 7, (0, 1, 2, 3, 4, 5, 6), 1),
    (1, "+me", 20, 1, (0, 1, 2, 3, 4, 5, 6), 1),
    (1, "", 15, 4, (0, 2, 4, 6), 2),
    (2, "", 14, 3, (0, 2, 4), 2),
    (3, "", 9, 2, (0, 4), 4),
    (4, "", 5, 1, (0,), 4),
    (7, "", 0, 1, (0,), 8),
)

# The program of the GPU Operator's MIG manager, as the kernel cuts its name short.
OPERATOR_MANAGER = "nvidia-mig-mana"
# These make way for a reset by themselves. On A100 with NVSwitch, one GPU can only be reset while Fabric Manager runs.
YIELDING = ("nvidia-persiste", "nv-fabricmanage")

REBOOT_DUE = "/run/gpunode/mig-reboot-due"
# Written before a drain and removed after the return, so the facts tell of a drain with no question to the scheduler.
DRAINED = "/var/lib/gpunode/mig-drain"
UNIT = "gpunode-mig.service"
BOOT_TIMEOUT = 600
