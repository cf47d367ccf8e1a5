"""Each record that a later run reads back, when something has emptied it, cut it short or put other JSON there."""

import json

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.dcgm import catalog as dcgm
from plugins.module_utils.concerns.mps import catalog as mps
from plugins.module_utils.concerns.mps.probe import session
from plugins.module_utils.concerns.settings import catalog as settings
from plugins.module_utils.concerns.toolkit import catalog
from plugins.module_utils.concerns.toolkit.engines.apply import Writer
from plugins.module_utils.concerns.toolkit.engines.change import Change, Job
from plugins.module_utils.concerns.toolkit.state import Engine
from plugins.module_utils.node_state import State
from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.apply import reset
from plugins.module_utils.system.gpus.catalog.daemons import PAUSED_RECORD
from plugins.module_utils.system.packages.catalog import driver_files
from plugins.module_utils.system.stored_config.catalog import MIG, config_path
from plugins.module_utils.system.stored_config.probe import read_stored
from tests.unit.builders import Tree
from tests.unit.toolkit.files import MAIN, configured, engine

DAMAGE = [b"", b"\0" * 64, b'{"schema": 1, "sour', b"null", b"[1]", b"[" * 100_000]
WAY_BACK, RECORD = (each.format(name="containerd") for each in (catalog.WAY_BACK, catalog.ENGINE_RECORD))


def write_engine(node, **state):
    host = Tree(node.root, live=True)
    change = Change({MAIN: b"version = 2\n"} if not state else {})
    host.answer("systemctl show", "Id=containerd.service\nActiveState=failed\n")
    found = Engine("containerd", running=True, unit="containerd.service", **state)
    Writer(host, found, Job(change, {})).apply()


def plan_engine(host):
    configured(engine("containerd", "1.7.0"), {RECORD: host.read(RECORD)})


READERS = [
    *((path, probes.everything) for path in (driver_files.RECORD, dcgm.RECORD, layout.SETTINGS)),
    (mps.SESSION, session),
    *((path, probes.everything) for path in (settings.RECORD, settings.ECC_RECORD)),
    (config_path(MIG), lambda host: read_stored(host, MIG)),
    (PAUSED_RECORD, lambda host: reset.pause(host, State(), [])),
    (PAUSED_RECORD, lambda host: reset.resume(host, State(), wait=False)),
    (WAY_BACK, write_engine),
    (WAY_BACK, lambda host: write_engine(host, restart_cut_short=True)),
    (RECORD, plan_engine),
]
WRONG_SHAPES = {
    driver_files.RECORD: {"holds": 1},
    PAUSED_RECORD: {"units": "slurmd"},
    WAY_BACK: {"files": {MAIN: "a"}, "invocation": ""},
    settings.RECORD: {"locks": 1},
}


@pytest.mark.parametrize(("path", "read"), READERS, ids=[path for path, _ in READERS])
def test_it_is_named_with_a_way_out_before_anything_changes(node, path, read):
    for content in [*DAMAGE, json.dumps(WRONG_SHAPES[path]).encode()] if path in WRONG_SHAPES else DAMAGE:
        node.put(path, content)
        with pytest.raises(NodeError, match=rf"^{path} (is damaged|does not have schema).*(Delete it|Provision)"):
            read(node)
        assert node.read_bytes(path) == content and not node.exists(MAIN)
