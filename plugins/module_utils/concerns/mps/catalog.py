"""The names and places of NVIDIA's Multi-Process Service, and of our unit for it."""

from ...system.gpus.catalog.daemons import MPS_CONTROL

# Debian's archive keeps MPS apart from the driver's other programs.
DEBIAN_PACKAGE, DEBIAN_LIBRARY = "nvidia-cuda-mps", "libcuda1"

SESSION = "/run/gpunode/mps.json"
TMPFILES = "/etc/tmpfiles.d/gpunode-mps.conf"

PIPE_VARIABLE = "CUDA_MPS_PIPE_DIRECTORY"
USUAL_PIPE_DIRECTORY = "/tmp/nvidia-mps"  # where a client looks without that variable
# Empty at boot, but everybody's.
SHARED_DIRECTORIES = ("/dev/shm", "/run/shm", "/run/lock", "/var/lock", "/var/tmp", "/run/user", "/var/run")
SOCKET, LOCK = "control", "control_lock"
PIPE_FILES = (SOCKET, "control_privileged", "log", f"{MPS_CONTROL}.pid", LOCK)
LOG = "/var/log/nvidia-mps/control.log"

EXCLUSIVE = "Exclusive_Process"
FIRST_VOLTA = 0x1D80  # a device id; the limits came with that generation
ANSWER_TIMEOUT = 10
QUIT_TIMEOUT = 30
START_TIMEOUT = 180
