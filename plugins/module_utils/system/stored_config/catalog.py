"""Where an optional concern keeps its config on a node, and the name of the unit that restores it."""

# The keys of `State.parts` that one concern reads of another. A new concern needs no entry.
SETTINGS, MIG, MPS, GRES, DCGM = "settings", "mig", "mps", "gres", "dcgm"
SCHEMA = 1


def unit(name: str) -> str:
    return f"gpunode-{name}.service"


def config_path(name: str) -> str:
    return f"/etc/gpunode/{name}.json"
