"""The real ansible-playbook has a first run's next modules packed by the time that a task ends."""

import multiprocessing
import os
import subprocess
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml

from plugins.plugin_utils import packing
from tests.unit.builders import CHECKOUT

# A node without the command, whose modules all answer with nothing. Nothing runs on the test's own machine.
CONNECTION = """
from ansible.plugins.connection import ConnectionBase

class Connection(ConnectionBase):
    transport, has_pipelining, always_pipeline_modules = "silent", True, True
    _connect = put_file = fetch_file = close = lambda *_: None

    def is_pipelining_enabled(self, wrap_async=False):
        return True

    def exec_command(self, cmd, in_data=None, sudoable=True):
        if "ENDFOUND" in cmd:
            print("asked", file=open(__file__ + ".discoveries", "a"))
            return 0, b"PLATFORM\\nother\\nFOUND\\n/usr/bin/python3\\nENDFOUND", b""
        return int("test -f" in cmd), b"{}", b""
"""
PACKED = {"debug": {"msg": "packed {{ lookup('pipe', 'ls -d $ANSIBLE_LOCAL_TEMP/*/*/*') }}"}}


def test_the_next_modules_are_packed_while_the_node_works(tmp_path):
    (tmp_path / "ansible_collections/gpunode").mkdir(parents=True)
    (tmp_path / "ansible_collections/gpunode/core").symlink_to(CHECKOUT)
    (tmp_path / "connection_plugins").mkdir()
    (tmp_path / "connection_plugins/silent.py").write_text(CONNECTION)
    tasks = [
        {"gpunode.core.node_query": {"module": "gpu_facts", "arguments": {}}},
        PACKED,
        {"gpunode.core.node_driver": {"variables": {}}},
        PACKED,
    ]
    variables = {"__gpunode_common_roles": ["all"], "__gpunode_common_plan": {"roles": {"prepare": []}}}
    play = {"hosts": "all", "connection": "silent", "gather_facts": False, "vars": variables, "tasks": tasks}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    env["ANSIBLE_LOCAL_TEMP"] = str(tmp_path / "local")
    argv = ["ansible-playbook", "-i", "n,", "play.yml"]
    output = subprocess.check_output(argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, text=True)
    after_facts, after_driver = (line for line in output.splitlines() if "packed /" in line)
    assert "modules.node_driver-" in after_facts and "modules.node_activate-" not in after_facts
    assert "modules.node_activate-" in after_driver and "modules.node_toolkit-" not in after_driver
    assert (tmp_path / "connection_plugins/silent.py.discoveries").read_text() == "asked\n"


@pytest.mark.parametrize("roles", [[], ["nvidia_mig"], "{{ __gpunode_upgrade_steps.roles }}"])
def test_a_run_that_may_only_look_packs_nothing_ahead(roles):
    assert packing.after_facts({"__gpunode_common_roles": roles}) == packing.after_packages({}) == []


def test_a_bake_names_only_modules_that_exist():
    bake = {
        "__gpunode_common_roles": ["image_seal"],
        "__gpunode_common_plan": {"roles": {"prepare": ["nvidia_container_toolkit"]}},
        "__image_seal_plan": {},
    }
    named = {*packing.after_facts(bake), *packing.after_packages(bake)}
    modules = {each.stem for each in CHECKOUT.glob("plugins/modules/*")}
    assert {"node_seal", "node_toolkit", "node_manifest"} <= named <= modules


@pytest.mark.parametrize(("host", "delegate", "processes"), [("a", None, 1), ("b", None, 0), ("a", "c", 0)])
def test_only_the_first_host_of_a_fleet_starts_a_process(tmp_path, host, delegate, processes):
    action = SimpleNamespace(
        _task=SimpleNamespace(delegate_to=delegate),
        _configure_module=lambda *_: (tmp_path / str(os.getpid())).touch(),
    )
    with packing.ahead(action, ["node_files"], {"inventory_hostname": host, "ansible_play_batch": ["a", "b"]}):
        pass
    assert len(list(tmp_path.iterdir())) == processes


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_packer_that_is_interrupted_or_fails_says_nothing(capfd, error):
    action = SimpleNamespace(_task=SimpleNamespace(delegate_to=None), _configure_module=Mock(side_effect=error))
    with packing.ahead(action, ["node_files"], {"inventory_hostname": "a", "ansible_play_batch": ["a"]}):
        pass
    assert capfd.readouterr() == ("", "")


def test_a_host_that_came_back_to_an_empty_batch_goes_on():
    """After `meta: clear_host_errors`, Ansible runs a host again and does not put it back in the batch."""
    action = Mock()
    with packing.ahead(action, ["node_files"], {"inventory_hostname": "a", "ansible_play_batch": []}):
        assert multiprocessing.active_children() == []
