"""Reading an untrusted root, its libraries and its cache, and the processes of a live node."""

import os
import struct
import threading
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base import roots
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.cuda import findings
from plugins.module_utils.concerns.cuda.probe import loader, running, subjects
from plugins.module_utils.concerns.cuda.state import CDI, Target
from plugins.module_utils.system.gpus.catalog.cuda import MACHINES
from plugins.module_utils.system.libraries import probe as ldconfig
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.provision import facts
from tests.lab.layouts import COMPAT, HOST, NATIVE, SONAME, SYSTEM, Layout, note, written
from tests.unit.builders import HEALTHY, VERSION, changed

OLD = "535.183.01"
X86 = MACHINES["x86_64"]


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "root")


def described(layout, command=()):
    launch = subjects.Launch(layout.env, command=command)
    return subjects.describe("it", roots.Directory(str(layout.top)), launch, Target(HOST), [CDI])


def loaded(layout):
    return findings.loads(described(layout), Target(HOST))[CDI].version


@pytest.mark.parametrize("prefix", ["", "../" * 30, "/proc/self/root"])
def test_no_link_leads_out(layout, tmp_path, prefix):
    outside = Layout(tmp_path / "outside").libcuda("/a", OLD).put("/x.conf", "/b")
    layout.libcuda("/b", OLD).link("/a", f"{prefix}{outside.top}/a").path("/a", f"{prefix}{outside.top}/a")
    layout.link("/etc/ld.so.conf.d/0.conf", f"{prefix}{outside.top}/x.conf")
    layout.conf("1.conf", f"include {prefix}{outside.top}/*.conf")
    assert loaded(layout) == HOST


def test_a_directory_that_becomes_a_link_is_not_followed(layout, tmp_path):
    outside = Layout(tmp_path / "outside").put("/secret", "theirs")
    root = roots.Directory(str(layout.put("/a/secret", "inside").top))
    assert root.read("/a/secret") == b"inside"
    layout.at("/a").rename(layout.at("/b"))
    layout.link("/a", outside.top)
    with pytest.raises(NotADirectoryError):
        root.read("/a/secret")
    assert root.names("/a", "*") == []


def test_loops_and_pipes_end(layout):
    layout.remove("/etc/ld.so.cache").link("/a", "b").link("/b", "a").link("/usr/local/cuda", "cuda").path("/a")
    layout.conf("0.conf", "include /etc/ld.so.conf", "include 0.conf [z-a]", "/a")
    for path in ("/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/ld.so.conf.d/1.conf", f"{SYSTEM}/libcuda.so.999.1"):
        os.mkfifo(layout.at(path))
    assert loaded(layout) == HOST


def chain(layout):
    for level in range(20):
        layout.put(f"/c/{level}", f"include {level + 1}")
    return layout.conf("a.conf", "include /c/0")


def fan(layout):
    for number in range(30):
        layout.link(f"/c/{number}", ".")
    return layout.conf("a.conf", "include /c" + "/*" * 9)


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda each: each.conf("a.conf", "#" * roots.MAX_TEXT), "1 MiB"),
        (lambda each: each.conf("a.conf", "include " + "*a" * 30), "2 stars"),
        (lambda each: each.path("/a" * 70_000), "128 KiB"),
        (lambda each: each.conf("a.conf", "include " + "[" * 100_000), "255 characters"),
        (chain, "16 levels"),
        (fan, "names"),
    ],
)
def test_past_a_limit_it_refuses(layout, monkeypatch, build, named):
    monkeypatch.setattr(roots, "MAX_STEPS", 20_000)
    with pytest.raises(NodeError, match=named):
        described(build(layout))


GUARDED = (
    'v=$(nvidia-smi --query-gpu=driver_version)\nif older; then export LD_LIBRARY_PATH="/usr/local/cuda/compat"; fi'
)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        (f"export LD_LIBRARY_PATH={COMPAT}:$LD_LIBRARY_PATH", "warn"),
        (f"# export LD_LIBRARY_PATH={COMPAT}", "pass"),
        ("export LD_LIBRARY_PATH=/opt/lib", "pass"),
        (GUARDED, "pass"),
    ],
)
def test_an_entrypoint_that_sets_the_path_blindly(layout, script, status):
    layout.cuda("12.2", OLD).put("/usr/bin/start.sh", script).setting(PATH="/bin:/usr/bin")
    subject = described(layout, ["bash", "-c", "start.sh --serve"])
    assert findings.diagnose(subject, Target(HOST))[-1].status == status


@pytest.mark.parametrize(
    ("command", "version"), [(["/opt/nvidia/nvidia_entrypoint.sh"], "580.82.07"), (["python3", "serve.py"], HOST)]
)
def test_ngc_switches_its_library_on_only_from_a_shell(layout, command, version):
    layout.cuda("13.0", "580.82.07", below="/lib.real").put("/etc/shinit_v2").path(f"{COMPAT}/lib")
    assert findings.loads(described(layout, command), Target(HOST))[CDI].version == version


def parsed(data):
    return loader.parse_elf(lambda offset, size: data[offset : offset + size])


LIBRARY = written("x", note("13.2", [535, 595]))


@pytest.mark.parametrize(
    ("text", "release", "drivers"),
    [
        (note("13.2", [535, 595]), "13.2", (535, 595)),
        (b'{"Format":1,"CUDA Version":"12.9","Driver":[575]}', "12.9", (575,)),
        (b'{"CUDA version":"13.2"}', "13.2", ()),
        (b'{"CUDA version":13,"driver":7}', "", ()),
        (b"[" * 9999, "", ()),
    ],
    ids=range(5),
)
def test_the_note(text, release, drivers):
    assert parsed(written("x", text)) == loader.Elf(NATIVE, SONAME, release, drivers)


@given(st.dictionaries(st.integers(0, len(LIBRARY) - 1), st.integers(0, 255), max_size=12), st.integers(0, 600))
def test_a_damaged_library_is_read_or_rejected(damage, length):
    found = parsed(bytes(damage.get(index, byte) for index, byte in enumerate(LIBRARY))[:length])
    assert found is None or length >= 64


def cache(*entries):
    table, strings = b"", b""
    for flags, name, path in entries:
        start = 48 + 24 * len(entries) + len(strings)
        table += struct.pack("<iIIIQ", flags, start, start + len(name) + 1, 0, 0)
        strings += f"{name}\0{path}\0".encode()
    return b"glibc-ld.so.cache1.1" + struct.pack("<I24x", len(entries)) + table + strings


CACHE = cache((3, SONAME, "/32"), (0x303, f"{SONAME}0", "/other"), (0x303, SONAME, "/first"), (0x303, SONAME, "/next"))


def test_the_cache_in_both_formats():
    older = b"ld.so-1.7.0\0" + struct.pack("<I", 3) + bytes(36 + 4)
    assert ldconfig.cached(CACHE, X86) == ldconfig.cached(older + CACHE, X86) == "/first"


@given(st.integers(0, len(CACHE)))
def test_a_cache_cut_short_invents_nothing(length):
    assert "/first".startswith(ldconfig.cached(CACHE[:length], X86))


@pytest.fixture
def node(live):
    """The host has the driver. Its init is the only process."""
    Layout(live.root).libcuda(SYSTEM, VERSION).link("/proc/1/root", "/")
    return live


def container(node, pid, path="", mapped="", gpu=True):
    layout = Layout(f"{node.root}/proc/{pid}/root").cuda("12.2", OLD).put("/dev/nvidiactl")
    if gpu:
        layout.libcuda(SYSTEM, VERSION)
    return process(node, pid, path, mapped)


def process(node, pid, path="", mapped=""):
    node.process(pid, f"0::/system.slice/docker-{'ab' * 32}.scope", comm="python")
    node.put(f"/proc/{pid}/environ", f"PATH=/bin\0TOKEN=secret\0LD_LIBRARY_PATH={path}\0")
    node.put(f"/proc/{pid}/maps", f"7f00-7f10 r-xp 00000000 00:2a 91   {mapped or '[heap]'}\n")


def diagnosed(node):
    state = changed(HEALTHY, cuda=running.probe(node, HEALTHY))
    return state, {each.id[7:]: each for each in diagnose.diagnose(state) if each.id.startswith("compat.")}


def test_a_healthy_node_is_quiet_and_runs_nothing(node):
    container(node, 20)
    container(node, 30, COMPAT, gpu=False)
    container(node, 40, COMPAT, mapped=f"{SYSTEM}/libcuda.so.{VERSION} (deleted)")
    state, found = diagnosed(node)
    assert [each.status for each in found.values()] == ["pass", "pass"]
    assert len(state.cuda.containers) == 2
    assert node.calls == []


@pytest.mark.parametrize("how", [{"path": COMPAT}, {"mapped": f"/usr/local/cuda-12.2/compat/libcuda.so.{OLD}"}])
def test_a_broken_container_is_named_and_does_not_fail_a_run(node, how):
    container(node, 20, **how)
    state, found = diagnosed(node)
    assert found["container_library"].status == "fail"
    (evidence,) = found["container_library"].evidence
    assert evidence.startswith("process 20 (python) in container abababababab: /usr/local/cuda-12.2/compat/libcuda")
    assert diagnose.blocking(state, False, False) == []
    assert "secret" not in repr(state)
    assert facts.restore(asdict(state)) == state


@pytest.mark.parametrize(("mapped", "status"), [("", "warn"), (f"{SYSTEM}/libcuda.so.{VERSION}", "pass")])
def test_an_entrypoint_that_mends_the_path_for_its_child(node, mapped, status):
    container(node, 20, COMPAT)
    process(node, 21, mapped=mapped)
    node.link("/proc/21/root", "../20/root")
    assert diagnosed(node)[1]["container_library"].status == status


def test_a_containers_bytes_reach_the_facts_as_text(node):
    container(node, 20)
    node.put("/proc/20/environ", b"PATH=/bin\0LD_LIBRARY_PATH=/caf\xe9\0")
    assert diagnosed(node)[0].cuda.containers[0][0].env == {"LD_LIBRARY_PATH": "/caf?"}


def test_cdi_uses_the_real_directory_of_the_hosts_library(live):
    Layout(live.root).libcuda(f"{SYSTEM}/nvidia/current", VERSION).link(
        f"{SYSTEM}/{SONAME}", f"nvidia/current/{SONAME}"
    )
    live.put(running.TOOLKIT_CONFIG, '#cuda-compat-mode = "hook"\r\n  cuda-compat-mode="disabled"\r\n')
    target = running.target_of(live, changed(HEALTHY, driver={"library_directory": SYSTEM}))
    assert (target.library_directory, target.compat_mode) == (f"{SYSTEM}/nvidia/current", "disabled")


def test_a_process_that_does_not_answer_is_skipped(node, monkeypatch):
    container(node, 20, COMPAT)
    released = threading.Event()
    monkeypatch.setattr(running, "_mapped", lambda *_: released.wait() and ("", ""))
    monkeypatch.setattr(running, "ONE_TIMEOUT", 0.01)
    found = diagnosed(node)[1]["container_library"]
    released.set()
    assert (found.status, found.evidence) == ("skip", ["process 20: Its files did not answer within 0.01 s."])


@pytest.mark.parametrize(
    ("files", "status", "fix"),
    [
        (
            {
                "/etc/ld.so.conf.d/a.conf": "/old",
                "/etc/ld.so.cache": cache((0x303, SONAME, f"/old/{SONAME}"), (0xA03, SONAME, f"/old/{SONAME}")),
            },
            "fail",
            "On the host: take /old out of /etc/ld.so.conf.d/a.conf",
        ),
        ({"/etc/environment": 'LD_LIBRARY_PATH="/old:/b"\r\n'}, "fail", "In /etc/environment: LD_LIBRARY_PATH=/b"),
        ({"/proc/self/environ": "LD_LIBRARY_PATH=/old:/b\0"}, "warn", "export LD_LIBRARY_PATH=/b"),
    ],
)
def test_the_hosts_own_path(node, files, status, fix):
    node.put(f"/old/libcuda.so.{OLD}", written(OLD))
    node.link(f"/old/{SONAME}", f"libcuda.so.{OLD}")
    for path, content in files.items():
        node.put(path, content)
    found = diagnosed(node)[1]["host_library"]
    assert found.status == status
    assert f"/old/libcuda.so.{OLD}" in found.evidence[0]
    assert fix in found.fix
