"""The seal, on file trees, and the doctor's word on what it leaves."""

import base64
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.cli import main as cli
from plugins.module_utils.concerns.seal import catalog, ssh_keys
from plugins.module_utils.concerns.seal import plan as plans
from plugins.module_utils.concerns.seal.apply import seal_image
from plugins.module_utils.concerns.seal.scrubbing import without_proxies
from plugins.module_utils.concerns.seal.state import Seal
from plugins.module_utils.registry import probes
from plugins.module_utils.workflows.doctor import diagnose
from plugins.plugin_utils.planning import PLANS
from tests.unit.builders import BARE, KERNEL, role_variables

# As ssh-keygen made them.
BUILDER = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIENpSqOgJ6SrZk7SFSPS/LAYyrXtnrvy9+t+5a/jJkZ5"
BUILDER_PRINT = "SHA256:swMhiQ4a2fGUCvkXvKPHEC8zIhShSOyxLgXU/tHq4Tc"
OPS = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINSx5+CVn6l8LjPEv//2D4FTBzPiSG4SZlGPFwBBH1To ops@example"
PACKER = f"{BUILDER} packer_676c4a1e-0b5f-8f2e-31c7-5d0e9a7b1c42"
ROOT_STUB = f'no-port-forwarding,command="echo \'Please login as the user \\"admin\\"\';exit 142" {BUILDER} launch'
KEYS = "/home/admin/.ssh/authorized_keys"
PROXY = "proxy.example:3128"

GOES = {
    "/var/lib/dbus/machine-id": "machine_id",
    "/etc/ssh/ssh_host_ed25519_key": "host_keys",
    "/etc/ssh/ssh_host_ed25519_key-cert.pub": "host_keys",
    "/var/lib/cloud/instances/i-0abc/user-data.txt": "cloud_init",
    "/var/lib/cloud/sem/config_scripts_per_once.once": "cloud_init",
    "/var/lib/systemd/random-seed": "seeds",
    "/var/lib/dhcpcd/duid": "seeds",
    "/var/lib/dkms/mok.key": "signing_keys",
    "/etc/docker/daemon.json.20260101T000000.gpunode-backup": "backups",
    "/var/lib/gpunode/backups/etc/cdi/mine.yaml.20260101T000000.gpunode-backup": "backups",
    "/var/lib/gpunode/gpus.json": "history",
    "/var/log/syslog.2.gz": "logs",
    "/var/log/journal/0123/system.journal": "logs",
    "/root/.bash_history": "history",
    "/var/lib/gpunode/bootstrap.json": "history",
    "/home/admin/.python_history": "history",
    "/var/cache/apt/archives/libcuda1_550_amd64.deb": "caches",
    "/var/cache/dnf/baseos-1/repomd.xml": "caches",
}
STAYS = (
    "/etc/ssh/sshd_config",
    "/var/lib/cloud/scripts/per-boot/mount-scratch",
    "/var/lib/cloud/seed/nocloud/meta-data",
    "/var/lib/dkms/nvidia/550/source",
    "/var/lib/apt/lists/lock",
    "/var/lib/gpunode/bootstrap/venv/bin/ansible-playbook",
    "/tmp/script_1234.sh",
    "/tmp/packer-provisioner-ansible-local/bake.yml",
    "/home/admin/.ansible/tmp/module.py",
    "/home/admin/.ssh/known_hosts",
)


def system(tree):
    tree.put("/etc/os-release", "ID=debian\nVERSION_ID=13\n")
    tree.put(
        "/etc/passwd", "root:x:0:0::/root:/bin/sh\nadmin:x:1000:1000::/home/admin:/bin/sh\nnobody:x:9:9::/:/bin/no\n"
    )
    tree.library()
    tree.kernel(KERNEL, "updates/nvidia.ko", "updates/nvidia-uvm.ko")
    return tree


def used(tree):
    for path in (*GOES, *STAYS, "/etc/machine-id", "/var/log/apt/history.log"):
        tree.put(path, "data\n")
    tree.put(KEYS, f"# ours\r\n{OPS}\r\n{PACKER}\n")
    tree.link("/var/lib/cloud/instance", "/var/lib/cloud/instances/i-0abc")
    return system(tree)


def erase(tree, check_mode=False, **asked):
    return seal_image(tree, Seal(**asked), check_mode, probes.everything)


def contents(tree):
    return {path: path.read_bytes() for path in Path(tree.root).rglob("*") if path.is_file()}


def finding(tree, image=True):
    return next(each for each in diagnose.diagnose(probes.everything(tree), image) if each.id == "image.identity")


def test_the_builder_goes_and_everything_else_stays(live):
    erase(used(live))
    assert [path for path in GOES if live.exists(path)] == []
    assert [path for path in STAYS if live.read(path) != "data\n"] == []
    assert [live.read_bytes(path) for path in ("/etc/machine-id", "/var/log/apt/history.log")] == [b"", b""]
    assert live.read(KEYS) == f"# ours\r\n{OPS}\r\n"
    assert not live.readlink("/var/lib/cloud/instance")
    assert live.exists("/var/log/journal")
    assert erase(live)[0] == ()


def test_what_would_write_at_shutdown_is_stopped_but_never_from_a_chroot(live):
    erase(used(live))
    assert [call.line for call in live.calls] == [
        f"systemctl stop {catalog.SEED_SERVICE}",
        "journalctl --relinquish-var",
    ]
    live.remove_tree("/run")
    live.calls.clear()
    erase(live)
    assert (live.calls, live.exists("/run")) == ([], False)


@pytest.mark.parametrize(("first_root", "chroot"), [("/", False), ("/proc", True)])
def test_a_chroot_that_has_its_builders_run_is_still_a_chroot(live, first_root, chroot):
    used(live).link("/proc/1/root", first_root)
    erase(live)
    assert (live.calls == [], live.exists(catalog.SEALED)) == (chroot, not chroot)


def test_check_mode_names_the_same_and_changes_nothing(live):
    before = contents(used(live))
    predicted = erase(live, check_mode=True)
    assert (contents(live), live.calls) == (before, [])
    assert predicted == erase(live)


@pytest.mark.parametrize("kind", sorted(set(GOES.values())))
def test_a_kind_can_be_kept(live, kind):
    erase(used(live), keep=(kind,))
    assert {GOES[path] for path in GOES if live.exists(path)} == {kind}


def test_links_lead_nothing_else_to_be_erased(live):
    system(live).put("/srv/data/results", "data\n")
    for link in ("/var/log/app", "/var/cache/dnf/mirror", "/root/.cache/pip"):
        live.link(link, "/srv/data")
    live.link("/var/log/results.log", "/srv/data/results")
    live.link("/root/.bash_history", "/dev/null")
    live.link("/var/lib/dbus/machine-id", "/etc/machine-id")
    erase(live)
    assert live.read("/srv/data/results") == "data\n"
    assert live.readlink("/root/.bash_history") and live.readlink("/var/lib/dbus/machine-id")


def test_what_is_mounted_from_a_server_is_left_alone(live):
    used(live).put("/proc/mounts", "head:/home /home nfs4 rw 0 0\nfs:/logs /var/log/apt lustre rw 0 0\n")
    erase(live)
    assert PACKER in live.read(KEYS)
    assert live.exists("/home/admin/.python_history") and live.read("/var/log/apt/history.log")
    assert not live.exists("/root/.bash_history")


@pytest.mark.parametrize("kind", ["nfs4", "vboxsf", "gfs2"])
def test_a_tree_stays_when_a_share_is_mounted_inside_it(live, kind):
    system(live).put("/root/.cache/pip/wheels/torch.whl", "data\n")
    live.put("/proc/mounts", f"share /root/.cache/pip/wheels {kind} rw 0 0\n")
    _, remarks = erase(live)
    assert live.exists("/root/.cache/pip/wheels/torch.whl")
    assert remarks[-1].endswith("elsewhere: /root/.cache/pip/wheels")


def test_what_the_builder_lends_a_chroot_is_left_alone(live):
    used(live).remove_tree("/run")
    lent = ("/etc/machine-id", "/home", "/var/cache/apt/archives")
    mounts = [f"/dev/root {each} ext4 rw 0 0" for each in (*lent, "/proc", "/var/log")]
    live.put("/proc/mounts", "\n".join((*mounts, "pool/dnf /var/cache/dnf zfs rw 0 0")))
    live.put("/etc/fstab", "#LABEL=old /home ext4\nLABEL=logs\t/var/log/ ext4 defaults 0 2\n")
    _, remarks = erase(live)
    assert (live.read("/etc/machine-id"), PACKER in live.read(KEYS)) == ("data\n", True)
    assert [path for path in GOES if live.exists(path)] == [path for path in GOES if path.startswith(lent)]
    assert remarks[-1].endswith(", ".join(lent))


@pytest.mark.parametrize("disabled", [False, True])
def test_the_summary_says_when_no_key_would_reach_a_clone(live, disabled):
    system(live).put(KEYS, PACKER)
    live.put("/usr/bin/cloud-init")
    if disabled:  # as Ubuntu's server installer leaves it
        live.put("/etc/cloud/cloud-init.disabled")
    assert ["No authorised key stays" in each for each in erase(live)[1]] == ([True] if disabled else [])


def logged_in(tree):
    tree.put("/proc/self/status", "PPid:\t40\n")
    tree.put("/proc/40/status", "PPid:\t30\n")
    tree.put("/proc/30/status", "PPid:\t1\n")
    tree.answer("_PID=40 _PID=30", f"Accepted publickey for admin from 10.0.0.1 port 2 ssh2: ED25519 {BUILDER_PRINT}\n")


@pytest.mark.parametrize(
    "sign",
    [
        logged_in,
        lambda tree: tree.put("/root/.ssh/authorized_keys", ROOT_STUB),
        lambda tree: tree.put(catalog.CLOUD_INSTANCE_DATA, json.dumps({"v1": {"public_ssh_keys": [BUILDER]}})),
    ],
    ids=["this connection's", "cloud-init's copy for root", "the cloud's"],
)
def test_a_key_goes_only_when_something_shows_it_to_be_the_builders(live, sign):
    system(live).put(KEYS, f"{BUILDER} anyone\n{OPS}")
    os.chmod(live.root + KEYS, 0o600)
    assert erase(live)[0] == ()
    sign(live)
    assert erase(live, keep=(BUILDER_PRINT,))[0] == ()
    _, remarks = erase(live)
    assert (live.read(KEYS), live.read("/root/.ssh/authorized_keys")) == (OPS, "")
    assert live.stat(KEYS).st_mode & 0o777 == 0o600
    assert ["ops@example" in each for each in remarks] == [True]


def test_keys_are_found_where_sshd_is_told_to_look(live):
    system(live).put("/etc/ssh/sshd_config.d/keys.conf", "authorizedkeysfile /etc/ssh/keys/%u %h/.keys # both\r\n")
    for path in ("/etc/ssh/keys/admin", "/root/.keys"):
        live.put(path, PACKER)
    _, remarks = erase(live)
    assert live.read("/etc/ssh/keys/admin") + live.read("/root/.keys") == ""
    assert "No authorised key stays" in remarks[0]


@pytest.mark.parametrize(("from_cloud", "left"), [("ip-10-0-0-5", ""), ("", "ip-10-0-0-5\n")])
def test_only_a_hostname_from_the_cloud_goes(live, from_cloud, left):
    system(live).put("/etc/hostname", "ip-10-0-0-5\n")
    live.put(catalog.CLOUD_HOSTNAME, from_cloud)
    erase(live)
    assert live.read("/etc/hostname") == left


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f'Acquire::http::Proxy "http://u:p%40ss@{PROXY}/";\r\n', 'Acquire::http::Proxy "";\r\n'),
        (
            f"if true; then\n export HTTPS_PROXY=HTTP://{PROXY.upper()}\nfi\n",
            "if true; then\n export HTTPS_PROXY=\nfi\n",
        ),
        (f"proxy = http://{PROXY}\nproxy_password=secret\ngpgcheck=1", "proxy = \nproxy_password=\ngpgcheck=1"),
        (f'{{"http-proxy": "http://{PROXY}", "debug": true}}', '{"http-proxy": "", "debug": true}'),
        ("proxy=http://site.example:3128\nproxy_password=secret\n", None),
        (f"proxy=http://{PROXY}0\nproxy=http://other-{PROXY}\n", None),
        (f"proxy = u:p/ss@{PROXY}\nproxy-user = u:p\n", "proxy = \nproxy-user =\n"),
        (f'P=http://u:p@ss/w@{PROXY}\nhttp_proxy="$P"\n', 'P=\nhttp_proxy="$P"\n'),
        (f"baseurl=http://{PROXY}/rocky\n", None),
    ],
)
def test_only_the_builds_own_proxy_goes(live, before, after):
    system(live).put("/etc/environment", before)
    erase(live, proxies=(PROXY,), keep_credentials=("/etc/environment",))
    assert live.read("/etc/environment") == (after or before)


def test_identity_that_comes_back_fails_the_seal(live, monkeypatch):
    monkeypatch.setattr(used(live), "empty", lambda path: None)
    with pytest.raises(NodeError, match=r"image\.identity.*/etc/machine-id"):
        erase(live)


def test_the_gate_passes_a_builder_and_checks_it_once_it_is_sealed(live):
    assert finding(used(live)).status == "skip"
    erase(live)
    assert finding(live).status == "pass"
    live.put("/etc/ssh/ssh_host_rsa_key", "again")
    assert (finding(live).status, finding(live).evidence) == ("fail", ["host_keys: /etc/ssh/ssh_host_rsa_key"])
    assert diagnose.blocking(probes.everything(live), image=True, reboot_due=False) == []  # the next bake erases it
    live.remove(catalog.SEALED)  # a clone has booted
    assert finding(live).status == "skip"


def test_a_chroot_that_is_not_sealed_yet_is_only_warned_of(live):
    used(live).remove_tree("/run")
    assert finding(live).status == "warn"


@pytest.mark.parametrize(
    ("path", "content", "code"),
    [
        ("/etc/machine-id", "7a647c7265164e31b13c98e786a93626\n", 2),
        ("/etc/ssh/ssh_host_rsa_key", "key", 2),
        (KEYS, PACKER, 2),
        ("/root/.ssh/authorized_keys", ROOT_STUB, 2),
        ("/var/lib/cloud/data/instance-id", "i-0abc", 2),
        ("/var/lib/shim-signed/mok/MOK.priv", "key", 1),
        ("/etc/machine-id", "uninitialized\n", 0),
        (KEYS, OPS, 0),
        ("/var/log/syslog", "shutting down", 0),
    ],
)
def test_the_command_names_what_a_foreign_image_has_left(image, capsys, path, content, code):
    system(image).put(path, content)
    cli.main(["doctor", "--image", "--json", "--root", image.root])
    found = next(each for each in json.loads(capsys.readouterr().out)["findings"] if each["id"] == "image.identity")
    assert cli.EXIT[found["status"]] == code
    assert [path in each for each in found["evidence"]] == ([True] if code else [])
    assert finding(image, image=False).status == "skip"  # a machine's disk, mounted for repair


def plan(**given):
    return PLANS["seal"](BARE, {**role_variables("image_seal_", **{"image": True, **given}), "environment": {}})


@pytest.mark.parametrize(
    "typed",
    [
        [BUILDER],
        f"\ufeff# ours\r\n\r\n{PACKER} a, b\r\n",
        [f"256 {BUILDER_PRINT} me (ED25519)"],
        f" {BUILDER_PRINT}=",
        ROOT_STUB,
    ],
)
def test_keys_as_people_give_them(typed):
    assert plan(remove_keys=typed, keep="Logs, host-keys").builder_keys == [BUILDER_PRINT]
    assert plan(keep_keys=typed, keep="Logs, host-keys").keep == ["logs", "host_keys", BUILDER_PRINT]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"image": False}, "gpunode_mode: image"),
        ({"remove_credentials": [".netrc"]}, "not a path on the builder"),
        *(({"output": each}, "image_seal_output") for each in (["a"], {"a": 1}, True, "a\0", "~no-such-user/a")),
        ({"keep": ["log"]}, "machine_id, host_keys"),
        ({"keep_keys": ["~/.ssh/id_ed25519.pub"]}, "lookup"),
        ({"remove_keys": [BUILDER[:-3]]}, "neither"),
        ({"keep_keys": [BUILDER], "remove_keys": [BUILDER_PRINT]}, "both"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(NodeError, match=words):
        plan(**given)


@pytest.mark.parametrize(("typed", "output"), [(None, ""), (False, ""), (20261231, "20261231"), ("a b", "a b")])
def test_the_output_as_people_give_it(typed, output):
    assert plan(output=typed).output == output


def test_no_proxy_password_is_sent_to_the_node():
    environment = {"http_proxy": f"http://u:p@{PROXY}/", "HTTPS_PROXY": PROXY, "no_proxy": "localhost", "all_proxy": ""}
    assert plans.proxy_addresses(environment) == [PROXY]


@given(
    st.lists(
        st.one_of(st.text(), st.binary(max_size=9).map(lambda raw: f"ssh-rsa AAAA{base64.b64encode(raw).decode()}"))
    )
)
def test_other_lines_survive_to_the_byte(lines):
    others = "".join(f"{line}\n" for line in lines)
    assert ssh_keys.without(f"{others}{PACKER}\n{others}", {BUILDER_PRINT}) == others * 2
    assert without_proxies(others, [PROXY]) == others
