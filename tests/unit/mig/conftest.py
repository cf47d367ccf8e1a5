import pytest

from plugins.module_utils.concerns.mig import apply as mig
from tests.unit.mig.machine import Machine


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(mig, "BUSY_TIMEOUT", 0)


@pytest.fixture
def a100(tmp_path):
    return Machine(tmp_path / "a100", "8xa100")


@pytest.fixture
def h100(tmp_path):
    return Machine(tmp_path / "h100", "8xh100")
