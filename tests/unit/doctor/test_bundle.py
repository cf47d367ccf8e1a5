"""`gpunode bundle`, and `doctor --root` on what it wrote."""

import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from plugins.module_utils.base.host import Host, Result
from plugins.module_utils.cli import bundle
from plugins.module_utils.cli import main as cli
from plugins.module_utils.concerns.health.probe import node as health
from tests.unit.builders import DAEMON, ETC, VENDOR

SECRET = "hunter2xyz"


@pytest.fixture
def gpunode(node, tmp_path, monkeypatch, capsys):
    """The command, whose machine is the tree. What it writes lands in tmp_path."""
    monkeypatch.setattr(cli, "Host", lambda root=None: node if root == "/" else Host(root or "/"))
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        code = cli.main([str(each) for each in argv])
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def unpacked(gpunode, tmp_path):
    def make(*options):
        code, path = gpunode("bundle", *options)
        assert code == 0, path
        subprocess.run(["tar", "-xzf", path.strip(), "--one-top-level=out"], check=True)
        (top,) = (tmp_path / "out").iterdir()
        return top

    return make


def edit(top, change):
    saved = json.loads((top / bundle.RECORD).read_text())
    change(saved)
    (top / bundle.RECORD).write_text(json.dumps(saved))


def statuses(gpunode, *argv):
    return {each["id"]: each["status"] for each in json.loads(gpunode("doctor", "--json", *argv)[1])["findings"]}


@pytest.mark.parametrize("options", [(), ("--image",)])
def test_the_findings_are_those_of_the_node_and_nothing_is_run(node, gpunode, unpacked, monkeypatch, options):
    node.service(VENDOR, f"ExecStart={DAEMON}")
    node.device("/dev/nvidia-uvm", 1, 0)
    here = [gpunode("doctor", *options, *form) for form in ((), ("--json",))]
    top = unpacked(*options)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert [gpunode("doctor", "--root", top, *form) for form in ((), ("--json",))] == here
    assert gpunode("doctor", "--root", top.parent) == (2, (top / "report.txt").read_text())
    assert "FAIL persistenced.two_owners" in here[0][1]


def test_planted_secrets_stay_on_the_node(node, unpacked):
    proxy = f"http://me:{SECRET}@proxy.example:3128"
    node.service(VENDOR, f"Environment=HTTPS_PROXY={proxy} X={SECRET}\nExecStart=/opt/start {SECRET}")
    node.process(800, f"0::/system.slice/{VENDOR}")
    node._answers = {"Id,MainPID": Result(0, f"Id={VENDOR}\nMainPID=800\n"), **node._answers}
    node.process(900, "0::/user.slice", argv=("python", SECRET), comm="python")
    node.put("/proc/self/environ", f"HF={SECRET}\0")
    node.put(f"{ETC}/docker.service.d/proxy.conf", f'[Service]\nEnvironment="HTTP_PROXY={proxy}"\n')
    for program in ("dockerd", "containerd", "kubelet"):
        node.put(f"/usr/bin/{program}")
    node.put("/etc/docker/daemon.json", json.dumps({"proxies": {"http-proxy": proxy}, "log-opts": {"x": SECRET}}))
    node.answer("config dump", Result(1, err=f'containerd: failed to load TOML: 9| password = "{SECRET}'))
    node.put("/etc/apt/sources.list", f"deb https://me:{SECRET}@a.example/x?t={SECRET} trixie main # {SECRET}\n")
    node.put("/etc/apt/sources.list.d/b.list", f"deb https://b.example/{SECRET}{SECRET}/deb trixie main\n")
    node.put("/boot/grub/grub.cfg", node.read("/boot/grub/grub.cfg").replace("root=", f"join.token={SECRET} root="))
    node.answer("dmesg", f"[0.0] Command line: x={SECRET}\n[5.1] NVRM: loading\n")
    node.answer("--identifier", f"gpunode[3]: via {proxy}\n")
    report = node.run(["nvidia-smi -q -x"]).out
    node.answer(
        "nvidia-smi -q -x", report.replace("<processes>", f"<processes><process_name>a {SECRET}</process_name>")
    )

    texts = {each.name: each.read_text() for each in unpacked().rglob("*") if each.is_file()}
    assert [name for name, text in texts.items() if SECRET in text] == []
    assert "NVRM: loading" in texts["kernel.log"]
    assert "proxy.example:3128" in texts["services.log"]
    assert texts["nvidia-smi.xml"].count("<uuid>") == 8
    assert [each for each in ("/opt/start", "failed to load TOML") if each not in texts[bundle.RECORD]] == []


def test_its_size_is_bounded_and_what_is_left_out_is_skipped(node, gpunode, unpacked, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_RECORD", 100_000)
    node.put(
        "/var/lib/dpkg/status", "".join(f"Package: linux-{n}\nStatus: install ok installed\n\n" for n in range(1500))
    )
    node.answer("--identifier", f"{'x' * 99}\n" * 20_000 + "the end\n")
    top = unpacked()
    log = (top / "logs/services.log").read_bytes()
    assert (len(log), log[-8:]) == (bundle.MAX_ATTACHMENT, b"the end\n")
    found = statuses(gpunode, "--root", top)
    assert [found[each] for each in ("driver.unfinished_packages", "devices.stale")] == ["skip", "pass"]


def test_a_later_release_skips_what_an_earlier_one_did_not_record(gpunode, unpacked):
    def make_older(saved):
        saved["state"]["retired"] = 1
        del saved["state"]["persistenced"]["socket"]
        for each in saved["state"]["devices"]:
            del each["linked"]

    top = unpacked()
    before = statuses(gpunode, "--root", top)
    edit(top, make_older)
    after = statuses(gpunode, "--root", top)
    assert {name: status for name, status in after.items() if status != before[name]} == dict.fromkeys(
        ("persistenced.socket_missing", "devices.char_links", "health.incomplete"), "skip"
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda saved: saved.update(schema=2), "its schema is 2"),
        (lambda saved: saved.pop("state"), "it lacks 'state'"),
        (lambda saved: saved.update(state={}), "no examination"),
        (lambda saved: saved["state"]["smi"].update(gpus="eight"), "smi.gpus has the wrong type"),
        (lambda saved: saved["state"]["gpus"][0].update(device_id="T4"), "device_id"),
        (lambda saved: saved.update(padding="x" * bundle.MAX_RECORD), "larger than 8 MiB"),
    ],
)
def test_a_record_that_cannot_be_used_is_refused(gpunode, unpacked, change, named):
    top = unpacked()
    edit(top, change)
    code, said = gpunode("doctor", "--root", top)
    assert (code, named in said, "Traceback" in said) == (3, True, False)


@pytest.mark.parametrize("text", ["", '{"schema": 1, "sta', "[]", "[" * 100_000], ids=len)
def test_a_file_that_is_no_record_is_refused(gpunode, tmp_path, text):
    (tmp_path / bundle.RECORD).write_text(text)
    code, said = gpunode("doctor", "--root", tmp_path)
    assert (code, f"{bundle.RECORD} cannot be used" in said) == (3, True)


def test_a_bundle_of_a_node_at_work_cannot_pass_the_gate_unexamined(gpunode, unpacked):
    code, said = gpunode("doctor", "--image", "--root", unpacked())
    assert (code, "gpunode bundle --image" in said) == (3, True)


def test_an_interrupt_is_no_traceback(node, gpunode, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(node, "run", interrupted)
    assert gpunode("doctor") == (3, "gpunode: interrupted\n")


def test_a_bundle_cannot_steer_the_terminal(gpunode, unpacked):
    top = unpacked()
    edit(top, lambda saved: saved["state"]["smi"].update(status="failed", error="\x1b[2J\rfine"))
    assert "nvidia-smi -q -x:  [2J fine" in gpunode("doctor", "--root", top)[1]


def test_the_archive_is_private_and_holds_only_plain_files(gpunode):
    assert gpunode("bundle", "-o", "b.tar.gz")[0] == 0
    assert os.stat("b.tar.gz").st_mode & 0o777 == 0o600
    with tarfile.open("b.tar.gz") as tar:
        assert all(each.isfile() and each.name.startswith("gpunode-bundle-") for each in tar)


@pytest.mark.parametrize("path", ["missing/b.tar.gz", ".", "link"])
def test_a_bad_destination_is_refused_before_the_node_is_touched(node, gpunode, path):
    Path("link").symlink_to("elsewhere")
    code, said = gpunode("bundle", "-o", path)
    assert (code, "Cannot write the bundle" in said, node.calls) == (3, True, [])


def test_metrics_are_written_beside_the_report_and_no_cuda_reaches_the_probe(node, gpunode, monkeypatch):
    asked = []
    monkeypatch.setattr(health, "probe", lambda host, state, cuda, kernel: asked.append(cuda))
    node.service(VENDOR, f"ExecStart={DAEMON}")
    code, said = gpunode("doctor", "--no-cuda", "--prometheus", "gpu.prom")
    assert (code, "FAIL persistenced.two_owners" in said, asked) == (2, True, [False])
    assert "gpunode_doctor_status 2\n" in Path("gpu.prom").read_text()
