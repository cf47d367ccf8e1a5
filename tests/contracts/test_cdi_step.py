"""The step behind `gpunode boot cdi`, with nvidia-ctk making the spec and reading it back."""

from dataclasses import replace

import pytest
import yaml

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Host
from plugins.module_utils.concerns.toolkit import catalog
from plugins.module_utils.concerns.toolkit.cdi import apply as cdi
from plugins.module_utils.concerns.toolkit.cdi import plan, probe
from plugins.module_utils.concerns.toolkit.checks import cdi as checks
from plugins.module_utils.concerns.toolkit.state import Cdi, Engine
from plugins.module_utils.system.gpus.probe import hardware
from tests.contracts import driver_root
from tests.contracts.driver_root import uuid
from tests.unit.builders import HEALTHY, Tree, changed

SPEC, STORED = catalog.SPEC, "/etc/cdi/site.yaml"
EXTRA = "/var/run/cdi/nvidia.noncoherent.yaml"
ALL_NAMES = {"0", "1", uuid(0), uuid(1), "all"}
SITE = """# With the InfiniBand settings.
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
  - name: all
    containerEdits:
      env: [NCCL_IB_HCA=mlx5]
"""


class Node(Tree):
    """Its files are in a directory, and its driver is in the real file system, where nvidia-ctk finds it."""

    def __init__(self, root, ctk, driver):
        super().__init__(root, live=True)
        self.ctk, self.driver, self.engines = ctk, driver, {}
        self.put("/usr/bin/nvidia-cdi-hook")

    def stat(self, path):
        return Host().stat(path) if path.startswith(str(self.driver)) else super().stat(path)

    def run(self, argv, timeout=30, env=None, stdin=""):
        super().run(argv)
        if argv[0] != "ctk":
            return Host().run(argv)
        words = (each.replace("output=", f"output={self.root}").replace("dir=", f"dir={self.root}") for each in argv)
        return self.ctk(*list(words)[1:], env={"NVIDIA_CTK_CDI_HOOK_PATH": "/usr/bin/nvidia-cdi-hook", **(env or {})})

    def gather_facts(self):
        driver = {"root": str(self.driver), "programs": {"nvidia-smi": f"{self.driver}/usr/bin/nvidia-smi"}}
        state = changed(HEALTHY, toolkit={"ctk": "ctk", "version": self.ctk.version}, driver=driver)
        state = replace(state, engine_details=self.engines)
        return replace(state, cdi=Cdi(probe.specs(self, state), managed=True))

    def settle(self, check_mode=False):
        return cdi.settle(self, "", image=False, check_mode=check_mode)

    def resolved(self, directory):
        listed = self.ctk("cdi", "list", f"--spec-dir={self.root}{directory}").out.split()
        return {each.partition("=")[2] for each in listed if each.startswith("nvidia.com/gpu=")}

    def status_and_due(self):
        """The doctor's, and whether the next run would make the spec."""
        state = hardware.with_smi(self, self.gather_facts())
        return checks.spec(state).status, plan.is_due(state)


@pytest.fixture
def node(tmp_path, ctk, driver, monkeypatch):
    made = Node(tmp_path / "node", ctk, driver)
    monkeypatch.setattr(cdi, "gather_facts", lambda *_: made.gather_facts())
    monkeypatch.setattr(cdi, "obstacle", lambda _: "")
    return made


def parsed_paths(text):
    spec = yaml.safe_load(text)
    edits = [spec["containerEdits"], *(each["containerEdits"] for each in spec["devices"])]
    nodes = [node for each in edits for node in each["deviceNodes"]]
    assert len({each["path"] for each in nodes}) == len(driver_root.NODES)
    found = {each["hostPath"]: f"{each['major']}:{each.get('minor', 0)}" if "major" in each else "" for each in nodes}
    return found | {each["path"]: "" for each in spec["containerEdits"]["hooks"]}


def test_the_spec_is_made_once_and_our_readers_agree_with_a_parser(node):
    assert (node.settle(), node.settle()) == ([f"write {SPEC}"], [])
    assert node.resolved(catalog.BOOT_SPECS) == set(node.gather_facts().cdi.specs[0].names) == ALL_NAMES
    assert node.status_and_due() == ("pass", False)
    assert probe.recorded_paths(node.read(SPEC)) == parsed_paths(node.read(SPEC))


def test_an_old_podman_gets_a_version_that_it_reads(node):
    driver_root.restrict_to_group(node.driver, 44)
    node.engines = {"podman": Engine("podman", version="4.9.3")}
    node.settle()
    assert yaml.safe_load(node.read(SPEC))["cdiVersion"] == "0.5.0"


def test_with_mig_on_and_no_instance_there_is_no_spec_and_no_failure(node, monkeypatch):
    node.settle()
    monkeypatch.setenv("LAB_GPUS", "mm")
    assert node.status_and_due()[1]
    assert node.settle(check_mode=True) == node.settle() == [f"remove {SPEC}"]
    assert node.settle(check_mode=True) == node.settle() == []
    assert node.status_and_due() == ("skip", False)
    monkeypatch.setenv("LAB_GPUS", "mw")
    assert node.status_and_due() == ("fail", True)
    assert node.settle() == [f"write {SPEC}"]


def test_any_other_failure_is_one_and_leaves_the_spec(node, monkeypatch):
    node.settle()
    monkeypatch.setenv("LAB_GPUS", "")
    with pytest.raises(NodeError, match="Driver Not Loaded"):
        node.settle()
    assert node.resolved(catalog.BOOT_SPECS) == ALL_NAMES


def test_every_spec_that_the_settings_ask_for_is_kept_while_they_do(node):
    node.put(catalog.REFRESH_SETTINGS, f"{plan.FLAGS_VARIABLE}=enable-coherent-annotations\n")
    assert node.settle() == [f"write {EXTRA}", f"write {SPEC}"]
    assert yaml.safe_load(node.read(EXTRA))["kind"] == "nvidia.com/gpu.noncoherent"
    assert node.settle() == []
    node.put(catalog.REFRESH_SETTINGS, "")
    assert node.settle() == [f"remove {EXTRA}"]


def test_ours_leaves_a_name_to_a_hand_made_spec_for_as_long_as_that_is_there(node):
    node.settle()
    node.put(STORED, SITE)
    assert node.status_and_due() == ("warn", True)
    assert (node.settle(), node.settle()) == ([f"write {SPEC}"], [])
    assert node.resolved(catalog.BOOT_SPECS) == set(node.gather_facts().cdi.specs[1].names) == ALL_NAMES - {"all"}
    assert probe.recorded_paths(node.read(SPEC)) == parsed_paths(node.read(SPEC))
    assert node.status_and_due() == ("pass", False)
    node.remove(STORED)
    assert node.status_and_due() == ("warn", True)
    node.settle()
    assert node.resolved(catalog.BOOT_SPECS) == ALL_NAMES


@pytest.mark.parametrize(
    "fault",
    [
        "      mounts: [{hostPath: /usr/lib64/libcuda.so.570.1, containerPath: /a}]\n",
        "      deviceNodes:\n        - path: /dev/nvidia9\n",
        "      deviceNodes:\n        - path: DRIVER/dev/nvidia-uvm\n          major: 234\n",
        "      mounts: [\n",
    ],
    ids=["lost library", "lost node", "renumbered node", "syntax"],
)
def test_a_hand_made_spec_that_no_container_could_use_takes_no_name(node, fault):
    node.put(STORED, SITE + fault.replace("DRIVER", str(node.driver)))
    node.settle()
    assert node.resolved(catalog.BOOT_SPECS) == ALL_NAMES
    assert not node.status_and_due()[1]


def test_an_edited_copy_of_the_whole_spec_stands_alone_until_the_driver_changes(node):
    node.settle()
    node.put(STORED, "# Edited.\n" + node.read(SPEC).partition("\n")[2])
    assert node.settle() == [f"remove {SPEC}"]
    assert node.status_and_due() == ("pass", False)
    node.put(STORED, node.read(STORED).replace(driver_root.VERSION, "570.1"))
    assert node.status_and_due()[1]
    assert node.settle() == [f"write {SPEC}"]


def test_a_spec_with_only_the_device_all_is_hand_made_without_a_comment(node):
    node.put(
        STORED, "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices: [{name: all, containerEdits: {env: [SITE=all]}}]"
    )
    assert node.settle() == [f"write {SPEC}"]
    assert node.resolved(catalog.STATIC_SPECS) == {"all"}
    assert node.resolved(catalog.BOOT_SPECS) == ALL_NAMES - {"all"}
    assert node.status_and_due() == ("pass", False)
