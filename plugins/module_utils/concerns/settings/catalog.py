"""The GPU settings, and how nvidia-smi changes each."""

APPLICATION, LOCKED, LOCKED_MEMORY = "application_clocks", "locked_clocks", "locked_memory_clocks"
POWER, ECC, COMPUTE = "power_limit", "ecc", "compute_mode"
OPTIONS = {POWER: "-pl", APPLICATION: "-ac", LOCKED: "-lgc", LOCKED_MEMORY: "-lmc", COMPUTE: "-c", ECC: "-e"}
RESETS = {APPLICATION: "-rac", LOCKED: "-rgc", LOCKED_MEMORY: "-rmc"}
# nvidia-smi sets these, and has no way to show them.
LOCKS = (LOCKED, LOCKED_MEMORY)

DEFAULT, MIN, MAX, ON, OFF = "default", "min", "max", "on", "off"
EXCLUSIVE = "exclusive_process"
COMPUTE_MODES = (DEFAULT, EXCLUSIVE, "prohibited")

# A reboot resets all but the ECC mode, and clears this record with them.
RECORD = "/run/gpunode/settings.json"
ECC_RECORD = "/var/lib/gpunode/settings.json"

UNIT = "gpunode-settings.service"
# Amazon's EKS and ECS images set clocks at boot. Ours have the last word.
VENDOR_UNITS = ("set-nvidia-clocks.service",)
