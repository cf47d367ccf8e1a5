import pytest

from plugins.module_utils.concerns.mps import apply as mps
from tests.unit.mps.daemon import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "node")


@pytest.fixture
def running(machine):
    machine.declare(active_thread_percentage=50, pinned_memory_limit="10Gi")
    mps.start(machine.host)
    machine.sent.clear()
    return machine
