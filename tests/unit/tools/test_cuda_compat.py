"""`gpunode cuda-compat` on root file systems in the shapes of real images."""

import json
import shlex

import pytest
import yaml

from plugins.module_utils.cli import main as cli
from plugins.module_utils.concerns.cuda.findings import IDS
from plugins.module_utils.tools.cuda_compat import probe
from tests.lab.layouts import COMPAT, FOREIGN, HOST, SONAME, SYSTEM, Layout, note, written
from tests.unit.builders import Tree

OLD, NEW = "560.35.05", "580.82.07"
NVIDIA_PATH = "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"
PACKAGES = "/usr/local/lib/python3.12/dist-packages"
REQUIRE_12_8 = "cuda>=12.8 brand=tesla,driver>=535,driver<536 brand=nvidia,driver>=550,driver<551"


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "root")


@pytest.fixture
def ask(layout, capsys, monkeypatch, tmp_path):
    """The exit status, and the findings that warn or fail. The machine that asks has no GPU."""
    monkeypatch.setattr(cli, "Host", lambda: Tree(tmp_path / "machine"))

    def run(options="", driver=HOST, env=None):
        variables = [f"--env={name}={value}" for name, value in {**layout.env, **(env or {})}.items()]
        words = ["--rootfs", str(layout.top), "--driver-version", driver, *variables, *shlex.split(options)]
        status = cli.main(["cuda-compat", "--json", *words])
        report = json.loads(capsys.readouterr().out)
        assert list(report) == ["schema", "status", "findings"]
        assert [each["id"] for each in report["findings"]] == list(IDS)
        return status, {each["id"][7:]: each for each in report["findings"] if each["status"] in ("warn", "fail")}

    return run


def offered(finding):
    """The variables of a fix, which must be the same for Docker and for a pod."""
    lines = dict(line.split(": ", 1) for line in finding["fix"].splitlines() if line.startswith(("Docker", "Pod")))
    if not lines:
        return {}
    docker = probe.variables(shlex.split(lines["Docker"])[3::2])
    assert docker == {each["name"]: each["value"].replace("$$(", "$(") for each in yaml.safe_load(lines["Pod"])["env"]}
    return docker


@pytest.mark.parametrize(("release", "version"), [("12.5", "555.42.06"), ("12.6", OLD)])
def test_an_older_compat_library_on_the_path_gives_803(layout, ask, release, version):
    layout.cuda(release, version).path(COMPAT, NVIDIA_PATH)
    status, found = ask()
    assert (status, list(found)) == (2, ["driver_mismatch"])
    mismatch = found["driver_mismatch"]
    assert "803" in mismatch["summary"]
    assert mismatch["evidence"] == [
        f"/usr/local/cuda-{release}/compat/libcuda.so.{version} (LD_LIBRARY_PATH has {COMPAT})",
        f"driver: {HOST}",
    ]
    assert offered(mismatch) == {"LD_LIBRARY_PATH": NVIDIA_PATH}


def cuda_13(layout):
    return layout.cuda("13.0", NEW, [535, 570, 580])


def cuda_12_8(layout):
    return layout.cuda("12.8", "570.124.06", [535, 550, 570])


def ngc(layout):
    layout.cuda("13.0", NEW, [535, 570, 580], below="/lib.real").put("/etc/shinit_v2")
    return layout.path(f"{COMPAT}/lib", NVIDIA_PATH)


def wheel(layout):
    return layout.put(f"{PACKAGES}/nvidia/cu13/lib/libcudart.so.13")


# The layout, the driver, further options, the finding with its status and words, and the variables that mend it.
CASES = {
    "12.8 on its own branch": (lambda each: cuda_12_8(each).path(COMPAT), HOST, "", "", None),
    "12.6 as NVIDIA ships it": (lambda each: each.cuda("12.6", OLD), HOST, "", "", None),
    "13.0 on a listed branch": (cuda_13, HOST, "--gpu H100", "", None),
    "13.0 on GeForce": (cuda_13, HOST, "--gpu 'NVIDIA GeForce RTX 4090'", "unsupported_gpu fail 804", {}),
    "12.8 on GeForce": (
        cuda_12_8,
        "550.54.15",
        "--gpu rtx3090",
        "unsupported_gpu fail 804",
        {"LD_LIBRARY_PATH": f"{NVIDIA_PATH}:{SYSTEM}:/usr/lib64"},
    ),
    "a workstation's RTX": (cuda_13, HOST, "--gpu 'RTX 6000 Ada'", "", None),
    "an unlisted branch, --gpus": (cuda_13, "550.54.15", "--via gpus", "driver_mismatch fail 535,", {}),
    "an unlisted branch, CDI": (cuda_13, "550.54.15", "--via cdi", "runtime_too_new fail 35", {}),
    "an unlisted branch, 1.19": (
        cuda_13,
        "550.1",
        "--via cdi --toolkit-version 1.19.1",
        "driver_mismatch fail 803",
        {},
    ),
    "1.20 takes a newer one of the branch": (
        cuda_12_8,
        "570.86.10",
        "--gpu 4090",
        "unsupported_gpu fail CDI",
        {"LD_LIBRARY_PATH": f"{NVIDIA_PATH}:{SYSTEM}:/usr/lib64"},
    ),
    "1.19 does not": (cuda_12_8, "570.86.10", "--gpu 4090 --toolkit-version v1.19.1", "", None),
    "1.17.3 mounts it": (cuda_13, HOST, "--via gpus --toolkit-version 1.17.3", "", None),
    "1.17.4 does not": (
        cuda_13,
        HOST,
        "--toolkit-version 1.17.4-1",
        "runtime_too_new fail 35",
        {"LD_LIBRARY_PATH": f"{COMPAT}:{NVIDIA_PATH}"},
    ),
    "1.17.5 has the hook": (cuda_13, HOST, "--via cdi --toolkit-version 1.17.5", "", None),
    "two compat libraries stop the hook": (
        lambda each: cuda_13(each).libcuda("/usr/local/cuda-13.0/compat", "580.65.06", linked=False),
        HOST,
        "",
        "runtime_too_new fail CDI",
        {"LD_LIBRARY_PATH": f"{COMPAT}:{NVIDIA_PATH}"},
    ),
    "an early conf up to 1.18.0": (
        lambda each: each.cuda("12.6", OLD).conf("cuda.conf", COMPAT),
        HOST,
        "--toolkit-version 1.18.0",
        "",
        None,
    ),
    "an early conf from 1.18.1": (
        lambda each: each.cuda("12.6", OLD).conf("cuda.conf", COMPAT),
        HOST,
        "--toolkit-version 1.18.1",
        "driver_mismatch fail /etc/ld.so.conf.d/cuda.conf",
        {"LD_LIBRARY_PATH": f"{NVIDIA_PATH}:{SYSTEM}:/usr/lib64"},
    ),
    "NGC on an older driver": (ngc, HOST, "", "", None),
    "NGC on a newer driver": (ngc, "595.71.05", "", "", None),
    "NGC on an unlisted driver": (ngc, "550.54.15", "", "runtime_too_new fail 580", {}),
    "NGC, committed after a start": (
        lambda each: ngc(each).link("/usr/local/cuda-13.0/compat/lib", "lib.real"),
        "595.71.05",
        "",
        "driver_mismatch fail lib.real",
        {"LD_LIBRARY_PATH": NVIDIA_PATH},
    ),
    "NGC as it is, with no link made": (
        lambda each: ngc(each).libcuda(SYSTEM, HOST),
        HOST,
        "--via none",
        "runtime_too_new fail 35",
        {"LD_LIBRARY_PATH": f"{COMPAT}/lib.real:{COMPAT}/lib:{NVIDIA_PATH}"},
    ),
    "vLLM's switch": (
        lambda each: cuda_13(each).setting(VLLM_ENABLE_CUDA_COMPATIBILITY="True"),
        "595.71.05",
        "",
        "driver_mismatch fail vLLM",
        {"VLLM_ENABLE_CUDA_COMPATIBILITY": "0"},
    ),
    "a wheel's runtime": (wheel, HOST, "", "runtime_too_new fail cuda-compat-13-0", {}),
    "a wheel on an older base": (lambda each: wheel(each).cuda("12.6", OLD), HOST, "", "runtime_too_new fail cu13", {}),
    "PyTorch beside a stray runtime": (
        lambda each: wheel(each).put(f"{PACKAGES}/torch/version.py", "debug = False\ncuda: Optional[str] = '12.8'\n"),
        HOST,
        "",
        "",
        None,
    ),
    "a newer minor release": (
        lambda each: each.put("/usr/local/cuda/lib64/libcudart.so.12.9.79"),
        HOST,
        "",
        "runtime_too_new warn PTX",
        {},
    ),
    "a driver past the table": (lambda each: each.setting(CUDA_VERSION="14.1"), "700.1", "", "", None),
    "a requirement that is met": (
        lambda e: cuda_12_8(e).setting(NVIDIA_REQUIRE_CUDA=REQUIRE_12_8),
        "535",
        "",
        "",
        None,
    ),
    "a requirement that is not": (
        lambda each: each.setting(NVIDIA_REQUIRE_CUDA=REQUIRE_12_8),
        "535.104.05",
        "--gpu 'TITAN V'",
        "unmet_requirement fail cuda>=12.8",
        {"NVIDIA_DISABLE_REQUIRE": "1"},
    ),
    "no compute capability": (
        lambda each: each.setting(NVIDIA_DRIVER_CAPABILITIES="utility,video"),
        HOST,
        "",
        "unusable_library fail --gpus",
        {"NVIDIA_DRIVER_CAPABILITIES": "utility,video,compute"},
    ),
    "no compute capability, and 803 behind it": (
        lambda each: each.cuda("12.6", OLD).path(COMPAT).setting(NVIDIA_DRIVER_CAPABILITIES="utility"),
        HOST,
        "",
        "driver_mismatch fail 803",
        {"LD_LIBRARY_PATH": "", "NVIDIA_DRIVER_CAPABILITIES": "utility,compute"},
    ),
    "conda's stub": (
        lambda each: each.stub(f"/opt/conda/lib/{SONAME}").path("/opt/conda/lib"),
        HOST,
        "",
        "unusable_library fail 34",
        {"LD_LIBRARY_PATH": ""},
    ),
    "a copy that lost its link": (
        lambda each: each.libcuda("/a", OLD, linked=False).put(f"/a/{SONAME}", written(OLD)).path("/a"),
        HOST,
        "",
        f"driver_mismatch fail {OLD}",
        {"LD_LIBRARY_PATH": ""},
    ),
    "a copy with only its note": (
        lambda each: each.put(f"/a/{SONAME}", written("x", note("12.6", [535, 560]))).path("/a"),
        HOST,
        "",
        "driver_mismatch fail 560",
        {"LD_LIBRARY_PATH": ""},
    ),
    "a copy with no version": (
        lambda each: each.put(f"/a/{SONAME}", written("x")).path("/a"),
        HOST,
        "",
        f"driver_mismatch warn /a/{SONAME}",
        {"LD_LIBRARY_PATH": ""},
    ),
    "distroless": (lambda each: each.remove("/etc/ld.so.conf", "/etc/ld.so.cache"), HOST, "", "", None),
    "Alpine": (lambda e: e.put(f"/usr/lib/ld-musl-{SYSTEM[9:-10]}.so.1"), HOST, "", "wrong_platform warn musl", {}),
    "musl beside glibc": (
        lambda each: each.put(f"/usr/lib/ld-musl-{SYSTEM[9:-10]}.so.1").put(f"{SYSTEM}/libc.so.6"),
        HOST,
        "",
        "",
        None,
    ),
    "only a branch": (lambda each: each.cuda("12.6", OLD).path(COMPAT), "R570", "", "driver_mismatch fail 803", None),
    "text that a shell or a pod would expand": (
        lambda each: each.cuda("12.6", OLD).path(COMPAT, "/a b/$(id)'\""),
        HOST,
        "",
        "driver_mismatch fail 803",
        {"LD_LIBRARY_PATH": "/a b/$(id)'\""},
    ),
}


@pytest.mark.parametrize(("build", "driver", "options", "expected", "mend"), CASES.values(), ids=CASES)
def test_verdict_and_fix(layout, ask, build, driver, options, expected, mend):
    build(layout)
    status, found = ask(options, driver)
    if not expected:
        assert (status, found) == (0, {})
        return
    name, verdict, words = expected.split()
    assert (status, found[name]["status"]) == (cli.EXIT[verdict], verdict)
    assert words in json.dumps(found[name])
    assert found[name]["fix"]
    assert mend is None or offered(found[name]) == mend
    if mend:
        assert ask(options, driver, mend)[0] < 2


def test_another_architecture_is_checked_by_its_own_rules(layout, ask):
    loader, triplet = (
        ("/usr/lib/ld-linux-aarch64.so.1", "aarch64") if FOREIGN == 183 else ("/lib64/ld-linux-x86-64.so.2", "x86_64")
    )
    layout.put(loader).libcuda("/a", OLD, machine=FOREIGN).conf("a.conf", "/a")
    assert offered(ask()[1]["driver_mismatch"]) == {"LD_LIBRARY_PATH": f"/usr/lib/{triplet}-linux-gnu:/usr/lib64"}


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("--rootfs ROOT", "--driver-version"),
        ("--rootfs ROOT --driver-version 12.8", "570.133.20"),
        ("--rootfs ROOT --driver-version 570 --env LD_LIBRARY_PATH", "NAME=VALUE"),
        ("--rootfs ROOT --driver-version 570 --gpu radeon", "radeon"),
        ("--rootfs ROOT --driver-version 570 --toolkit-version latest", "1.19.1"),
        ("--rootfs ROOT/missing --driver-version 570", "missing"),
        ("--rootfs ROOT/etc --driver-version 570", "not a root file system"),
        ("--pid 7 --driver-version 570", "no process 7"),
        ("--pid 7 --driver-version 570 --env A=b", "leave out"),
    ],
)
def test_bad_usage_exits_3_with_the_cause(layout, ask, capsys, line, named):
    assert cli.main(["cuda-compat", *line.replace("ROOT", str(layout.top)).split()]) == 3
    assert named in capsys.readouterr().err


def test_the_text_says_what_is_loaded_and_keeps_an_images_names_harmless(layout, ask, capsys):
    layout.libcuda("/a\x1b[2J\nFAIL", OLD).link("/b", "a\x1b[2J\nFAIL")
    line = ["cuda-compat", "--rootfs", str(layout.top), "-e", "LD_LIBRARY_PATH=/b", "--driver-version", HOST]
    assert cli.main(line) == 2
    text = capsys.readouterr().out
    assert f"Loads:        /a\\x1b[2J\\nFAIL/libcuda.so.{OLD} (LD_LIBRARY_PATH has /b)\n" in text
    assert "\x1b" not in text
    assert "Fix: Docker: docker run -e LD_LIBRARY_PATH= ...\n          Pod: env: [" in text
