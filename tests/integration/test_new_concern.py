"""The concern of docs/development/adding-a-concern.md, added to a copy of the collection as that page says."""

import os
import re
import shutil

import pytest

from tests.lab import controller, drivers, verify
from tests.lab.shell import PROJECT

PAGE = PROJECT / "docs/development/adding-a-concern.md"
FOLDER, ROLE = "plugins/module_utils/concerns/memlock", "roles/gpunode_memlock"
LIMITS = "/etc/security/limits.d/gpunode-memlock.conf"


def insert(file, diff):
    """Puts each added line after the line that the page shows above it."""
    lines = file.read_text().splitlines()
    shown = diff.splitlines()
    for above, added in zip(shown[::2], shown[1::2], strict=True):
        lines.insert(lines.index(above.removeprefix(" ")) + 1, added.removeprefix("+"))
    file.write_text("\n".join(lines) + "\n")
    return len(shown) // 2


@pytest.fixture
def collection(tmp_path):
    copy = tmp_path / "ansible_collections/gpunode/core"
    for folder in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(PROJECT / folder, copy / folder)
    elsewhere = 0
    for kind, path, text in re.findall(r"(?s)```(\w+)\n# (\S+)\n(.*?)```", PAGE.read_text()):
        if kind == "diff":
            elsewhere += insert(copy / path, text)
        else:
            assert path.startswith((FOLDER, ROLE))
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            (copy / path).write_text(text)
    (copy / FOLDER / "__init__.py").touch()
    assert 0 < elsewhere <= 4
    return copy


@pytest.fixture
def env(collection):
    """The lab's cache of module payloads is off, since it has those of the collection as it is."""
    others = os.environ["ANSIBLE_COLLECTIONS_PATH"]
    return {"ANSIBLE_COLLECTIONS_PATH": f"{collection.parents[2]}:{others}", "ANSIBLE_CALLBACK_PLUGINS": ""}


@pytest.mark.quick
def test_the_pages_concern_is_provisioned_tagged_and_checked(boot, env):
    node = boot("n")
    done = controller.provision(["n"], "--skip-tags", "gpunode_memlock", env=env)
    assert done.rc == 0, done.output
    assert verify.findings(node) == (1, {"memlock.not_set": "warn"})

    done = controller.provision(["n"], env=env)
    assert done.rc == 0, done.output
    assert node.file(LIMITS).content_string == "* - memlock unlimited\n"
    assert verify.findings(node) == (0, {})

    done = controller.role(["n"], "gpunode_memlock", variables={"gpunode_memlock_limit": 65536}, env=env)
    assert (done.rc, done.changed) == (0, 1), done.output
    assert node.file(LIMITS).content_string == "* - memlock 65536\n"


EARLY_PLAN = """
from ...base.plan import RunNeeds, Plan


class EarlyPlan(Plan):
    def needs(self):
        return RunNeeds(before_driver=True)


def plan(state, variables):
    return Plan() if state.memlock.is_set else EarlyPlan()
"""
EARLY_TASKS = f"""
- name: Note which of NVIDIA's packages there are
  ansible.builtin.shell: dpkg-query --show | grep -c nvidia >{LIMITS} || true
"""


def test_a_concern_can_work_before_the_driver_is_installed(boot, collection, env):
    (collection / FOLDER / "plan.py").write_text(EARLY_PLAN)
    (collection / ROLE / "tasks/before_driver.yml").write_text(EARLY_TASKS)
    node = boot("n", image="ubuntu2404")
    done = controller.provision(["n"], variables={"nvidia_driver_version": "580.105.08"}, env=env)
    assert done.rc == 0, done.output
    assert node.file(LIMITS).content_string == "0\n"
    drivers.is_whole(node, "580.105.08")
