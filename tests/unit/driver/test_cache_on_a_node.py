"""The node's side, with bash and xz, and a few lines in the place of DKMS."""

import io
import lzma
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Host
from plugins.module_utils.concerns.driver import builds
from plugins.module_utils.concerns.driver.apply import module_cache
from plugins.module_utils.concerns.driver.apply.module_cache import STAGED, EntriesWantedError, ModuleCache
from plugins.module_utils.concerns.driver.module_archive import Archive
from plugins.module_utils.system.packages.transactions import Outcome, Transaction
from tests.unit.builders import Tree
from tests.unit.driver.cache_entries import NAME, SOURCES, entry
from tests.unit.driver_builders import AWS, VERSION, bare, spec_for

SOURCE = f"/usr/src/nvidia-{VERSION}"
KEPT = f"/var/lib/dkms/nvidia/{VERSION}/{AWS}/x86_64/module"
OVERRIDE = module_cache.override_path("nvidia", VERSION, AWS)
DKMS_CONF = """
BUILT_MODULE_NAME=(nvidia nvidia-modeset) BUILT_MODULE_LOCATION=(kernel-open) DEST_MODULE_NAME=(nvidia-current)
MAKE=('mkdir -p kernel-open; echo compiled by $NODE | tee nvidia-modeset.ko >kernel-open/nvidia.ko; true')
"""
SIGNATURE = b"key" + bytes(11) + b"\3" + builds.SIGNATURE_END


class Node(Tree):
    def __init__(self, root):
        super().__init__(root)
        self.put(f"{SOURCE}/dkms.conf", DKMS_CONF)
        self.put(f"/lib/modules/{AWS}/build/.config", "CONFIG_MODULES=y\n")
        self.put("/build/.keep")
        self.put("/exchange/.keep")
        self.answer("modinfo", f"version: {VERSION}\nlicense: Dual MIT/GPL\nvermagic: {AWS} SMP\n")

    def run(self, argv, *more):
        return super().run(argv, *more) if argv[0] == "modinfo" else Host.run(self, argv, *more)

    def dkms(self):
        """Returns nvidia.ko as it was built."""
        script = f'. ..{SOURCE}/dkms.conf; [ ! -e ..{OVERRIDE} ] || . ..{OVERRIDE}; eval "${{MAKE[0]}} LLVM=1"'
        environment = {**os.environ, "NODE": Path(self.root).name}
        subprocess.run(["bash", "-c", script], cwd=f"{self.root}/build", env=environment, check=True)
        for built, name in (("kernel-open/nvidia", "nvidia-current"), ("nvidia-modeset", "nvidia-modeset")):
            self.put(f"{KEPT}/{name}.ko.xz", lzma.compress(self.read_bytes(f"/build/{built}.ko") + SIGNATURE, preset=0))
        return self.read("/build/kernel-open/nvidia.ko").strip()

    def expecting(self, terms=(("exchange", "/exchange"),), **given):
        cache, installs = ModuleCache(self, dict(terms)), {**SOURCES, f"linux-headers-{AWS}": "6.8.0-1029.31"}
        packages = SimpleNamespace(state=bare(), spec=spec_for(bare(), **given), outcome_of=lambda _: Outcome(installs))
        cache.expect(packages, Transaction(VERSION, tuple(installs.items())))
        return cache

    def install(self, offered=None):
        if offered:
            self.put(f"/exchange/{NAME}", offered)
        cache, steps = self.expecting(), []
        with cache.serving(steps):
            module = self.dkms()
        assert not self.exists(STAGED) and module_cache.SWITCH not in os.environ
        return SimpleNamespace(module=module, steps=steps, **cache.answer["module_cache"])


@pytest.fixture
def made(tmp_path):
    builder = Node(tmp_path / "builder")
    assert builder.install().made == [NAME]
    return builder.read_bytes(f"/exchange/{NAME}")


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "node")


def test_an_entry_has_the_modules_unpacked_and_unsigned(made):
    assert b"".join(Archive(io.BytesIO(made), NAME).pieces("nvidia-current.ko")) == b"compiled by builder\n"


def test_a_node_takes_the_builders_modules_and_hands_in_nothing(node, made):
    done = node.install(made)
    assert (done.module, done.made, done.notes) == ("compiled by builder", [], [])
    assert done.steps == [f"take the open modules for {AWS} from the cache"]
    assert node.names("/etc/dkms", "*.conf") == node.names("/etc/dkms/framework.conf.d") == []


@pytest.mark.parametrize(
    "path",
    [
        f"{SOURCE}/nvidia/patched.c",
        f"/lib/modules/{AWS}/build/.config",
        f"/lib/modules/{AWS}/build/Module.symvers",
        "/etc/dkms/nvidia.conf",
        OVERRIDE,
    ],
)
def test_a_node_with_inputs_of_its_own_builds_says_so_and_keeps_them(node, made, path):
    node.put(path, "# its own\n")
    done = node.install(made)
    assert (done.module, done.steps) == ("compiled by node", [])
    assert [f"{NAME} was not used" in each for each in done.notes] == [True]
    assert node.read(path) == "# its own\n"


def test_an_entry_that_was_damaged_on_its_way_is_named_and_built_anew(node, made):
    done = node.install(made[:-40])
    assert (done.module, done.made) == ("compiled by node", [NAME])
    assert "cannot be read" in done.notes[0]


def test_an_entry_that_lacks_a_module_is_built_anew(node, made):
    inputs = Archive(io.BytesIO(made), NAME).manifest.inputs
    assert node.install(entry(files={"nvidia-modeset.ko": b""}, inputs=inputs)).module == "compiled by node"


def test_a_module_of_another_type_is_neither_taken_nor_handed_in(node, made):
    node.answer("modinfo", f"version: {VERSION}\nlicense: NVIDIA\nvermagic: {AWS} SMP\n")
    done = node.install(made)
    assert (done.module, done.made) == ("compiled by node", [])
    assert ["not the module that its key names" in each for each in done.notes] == [True, True]


def test_a_build_that_dkms_kept_from_before_is_not_handed_in(node):
    node.dkms()
    cache = node.expecting()
    with cache.serving([]):
        pass
    assert cache.answer["module_cache"]["made"] == []


def test_after_a_failed_change_the_way_back_builds_its_own_modules(node, made):
    node.put(f"/exchange/{NAME}", made)
    with pytest.raises(NodeError), node.expecting().serving([]):
        raise NodeError("dpkg failed")
    assert node.dkms() == "compiled by node"


def test_the_files_of_a_killed_run_do_nothing_and_go_with_the_next_even_without_a_cache(node, made, monkeypatch):
    node.put(f"/exchange/{NAME}", made)
    killed = node.expecting().serving([])
    killed.__enter__()
    monkeypatch.delitem(os.environ, module_cache.SWITCH)
    assert node.exists(OVERRIDE) and node.dkms() == "compiled by node"
    with ModuleCache(node).serving([]):
        assert not node.exists(OVERRIDE) and not node.exists(STAGED)
    killed.__exit__(None, None, None)


def test_a_node_stops_to_ask_only_for_what_it_was_not_sent(node, made):
    for terms in ({"may_ask": True}, {"may_ask": True, "exchange": "/exchange"}):
        with pytest.raises(EntriesWantedError):
            node.expecting(terms)
    node.put(f"/exchange/{NAME}", made)
    assert not node.expecting(terms).answer["module_cache"]["waits"]


def test_a_runfile_says_that_it_goes_without(node):
    answer = node.expecting({}, source="runfile", version=VERSION).answer["module_cache"]
    assert "runfile" in answer["notes"][0]


def test_ofed_makes_another_key(node):
    without = node.expecting().answer["module_cache"]["builds"]
    node.put(f"/usr/src/ofa_kernel/x86_64/{AWS}/Module.symvers", "ib_register_peer_memory_client")
    assert node.expecting().answer["module_cache"]["builds"] != without


@pytest.mark.parametrize(("options", "quick"), [("--check=crc32 --lzma2=dict=1MiB", True), ("-9", False)])
def test_xz_is_quicker_also_without_a_cache_unless_someone_chose_its_options(node, options, quick):
    cache, planned = ModuleCache(node), Transaction(VERSION, tuple(SOURCES.items()))
    cache.expect(SimpleNamespace(state=bare(), spec=spec_for(bare())), planned)
    script = f"compress_xz_opts='{options}'; . {node.root}/etc/dkms/framework.conf.d/*; echo $compress_xz_opts"
    with cache.serving([]):
        used = node.run(["sh", "-ec", script]).out.strip()
    assert (used != options) == quick
    assert node.run(["xz", *used.split()], 30, None, "a module").ok
