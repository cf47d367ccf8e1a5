"""A first `provision` and `bake` against plain apt, and the module step with and without the cache.

It takes three DKMS builds of Debian's real driver. GPUNODE_LAB_IMAGE=ubuntu2404 tries it on a replica in two minutes.
"""

import json
import os
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.bench.measure import Cost, cost, stock_ansible, succeeded, verdict
from tests.lab import controller, drivers, nodes, verify
from tests.lab.shell import LabError, run

HERE = Path(__file__).parent
IMAGE = os.environ.get("GPUNODE_LAB_IMAGE") or "debian"
APT_FILES = "/etc/apt/sources.list.d /etc/apt/preferences.d /etc/apt/keyrings /usr/share/keyrings"
SHOWN_FROM = 0.5
# Fills the cache without a fourth build: `make` hands DKMS the modules that it built a moment ago.
REPLAY = r"""
cp -r /var/lib/dkms/nvidia*/[0-9]*/[0-9]*/*/module /var/tmp/built && cd /var/tmp/built
for file in *.xz; do [ ! -e "$file" ] || xz -d "$file"; done
for file in nvidia-current*; do [ ! -e "$file" ] || mv "$file" "nvidia${file#nvidia-current}"; done
printf '#!/bin/sh\ncase "$*" in *KERNEL_UNAME*) cp /var/tmp/built/* .;; esac\n' >/usr/local/bin/make
chmod +x /usr/local/bin/make
dkms unbuild "$(dkms status | cut -d, -f1)" --all
"""


@dataclass
class Profile:
    cost: Cost
    tasks: list  # name, wall
    calls: list  # step, wall, CPU
    packages: dict  # those that were added

    def wall_in(self, prefix):
        return sum(wall for step, wall, _ in self.calls if step.startswith(prefix))

    def cpu_in(self, prefix):
        return sum(cpu for step, _, cpu in self.calls if step.startswith(prefix))

    @property
    def around_the_change(self):
        """What the driver's task spends outside the one apt-get that installs the driver."""
        task = sum(wall for name, wall in self.tasks if name.startswith(drivers.CHANGE_TASK))
        if not task:
            raise LabError(f"No task is named {drivers.CHANGE_TASK!r}, so its time is unknown.")
        return task - max(wall for step, wall, _ in self.calls if step == "apt-get install")


def on(name, script):
    done = nodes.shell(name, f"set -e\n{script}", timeout=3600)
    if done.returncode:
        raise LabError(f"{name}: `{script}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def start(name):
    nodes.start(name, image=IMAGE)
    run("docker", "exec", "--interactive", nodes.container(name), "bash", input=(HERE / "timed.sh").read_text())


def call(line):
    wall, user, system, program, *words = line.split()
    verbs = ("--simulate", "--download-only", "update", "build", "install")
    verb = next((each for each in verbs if each in words), "")
    return f"{program} {verb}".strip(), float(wall), float(user) + float(system)


def show(title, profile):
    print(f"\n{title}: {profile.cost}")
    tasks = Counter()
    for name, wall in profile.tasks:
        tasks[name if wall >= SHOWN_FROM else f"tasks under {SHOWN_FROM} s"] += wall
    if tasks:
        tasks["Ansible's start and end"] = profile.cost.wall - tasks.total()
    for name, wall in tasks.most_common():
        print(f"  {wall:7.1f} s  {name}")
    print("  Programs on the node; apt-get install includes those that the packages call:")
    for step in dict.fromkeys(step for step, _, _ in profile.calls):
        walls, cpus = zip(*((wall, cpu) for each, wall, cpu in profile.calls if each == step))
        print(f"  {sum(walls):7.1f} s  {step}, {len(walls)} x, CPU {sum(cpus):.1f} s")


def profiled(title, name, action):
    """`action` is given the file for the tasks' times."""
    before = drivers.packages(verify.connect(name))
    with tempfile.NamedTemporaryFile("r") as times:
        spent = cost(lambda: action(times.name), name)
        tasks = json.loads(times.read() or "[]")
    calls = [call(line) for line in on(name, "cat /var/lib/lab/calls").splitlines()]
    added = dict(drivers.packages(verify.connect(name)).items() - before.items())
    profile = Profile(spent, tasks, calls, added)
    show(title, profile)
    return profile


def play(playbook, name, times="/dev/null", **variables):
    env = {"ANSIBLE_CALLBACK_PLUGINS": str(HERE / "callbacks"), "GPUNODE_TASK_TIMES": times}
    with stock_ansible():
        given = {"lab_ssh": True, **variables}
        return succeeded(controller.playbook(f"gpunode.core.{playbook}", [name], variables=given, env=env))


def first(title, playbook, name, **variables):
    start(name)
    return profiled(title, name, lambda times: play(playbook, name, times, **variables))


def plain_apt(packages, like):
    """The repositories are there already, and no script is added to the packages' own."""
    start("plain")
    copy = (
        f"docker exec {nodes.container(like)} tar -cP {APT_FILES} | docker exec -i {nodes.container('plain')} tar -xP"
    )
    run("sh", "-c", copy)
    named = " ".join(map("=".join, sorted(packages.items())))
    script = f"apt-get update -q; DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends {named}"
    return profiled("apt-get update and install", "plain", lambda _: on("plain", script))


def with_cache(builder):
    with tempfile.TemporaryDirectory() as cache:
        on(builder, REPLAY)
        play("provision", builder, nvidia_driver_module_cache=cache)
        entries = {each: each.stat().st_mtime_ns for each in Path(cache).glob("*.zip")}
        profile = first("provision with the cache", "provision", "cached", nvidia_driver_module_cache=cache)
        # A node that builds replaces the entry.
        if not entries or entries != {each: each.stat().st_mtime_ns for each in Path(cache).glob("*.zip")}:
            raise LabError("The node did not take its modules from the cache.")
        print(f"  The entry has {sum(each.stat().st_size for each in entries) / 2**20:.0f} MiB.")
    return profile


def against_apt(title, ours, plain):
    if ours.packages != plain.packages:
        print(f"{title} and apt differ in: {', '.join(sorted(dict(ours.packages.items() ^ plain.packages.items())))}")
    # The builds are the same work, and vary by more than all that we add.
    beyond = (ours.cost.wall - ours.wall_in("dkms")) - (plain.cost.wall - plain.wall_in("dkms"))
    print(
        f"{title}: {ours.cost.wall / plain.cost.wall:.2f} x as measured, {ours.cost.cpu / plain.cost.cpu:.2f} x in CPU "
        f"time; apart from DKMS, {beyond:.1f} s more than apt"
    )
    ratio = 1 + beyond / plain.cost.wall
    return verdict(f"first {title} against plain apt, with builds of equal length", ratio, at_most=1.05)


def module_step(built, cached):
    added = max(cached.around_the_change - built.around_the_change, 0)
    slow, quick = built.wall_in("dkms"), cached.wall_in("dkms")
    print(
        f"DKMS: {slow:.1f} s (CPU {built.cpu_in('dkms'):.1f} s) without the cache, {quick:.1f} s "
        f"(CPU {cached.cpu_in('dkms'):.1f} s) with it. Asking for the entry, sending and checking it: {added:.1f} s"
    )
    return verdict("the module step, faster with the cache", slow / (quick + added), at_least=10)


def main():
    provisioned = first("provision", "provision", "live")
    plain = plain_apt(provisioned.packages, like="live")
    nodes.remove("plain")
    baked = first("bake", "bake", "builder")
    nodes.remove("builder")
    cached = with_cache("live")
    print()
    return all(
        [
            against_apt("provision", provisioned, plain),
            against_apt("bake", baked, plain),
            module_step(provisioned, cached),
        ]
    )
