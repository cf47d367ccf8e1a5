"""cuda-compat against glibc's own loader and ldconfig, which run on every layout in one container."""

import re
import shlex

import pytest

from plugins.module_utils.base.host import Host
from plugins.module_utils.concerns.cuda import findings, remedy
from plugins.module_utils.tools.cuda_compat.probe import Question, gather_facts, variables
from tests.lab import images, layouts
from tests.lab.layouts import COMPAT, FOREIGN, HOST, SONAME, STUB_TEXT, SYSTEM, Layout, compiled
from tests.lab.shell import run

pytestmark = pytest.mark.quick

OLD, NEW, NOTHING = "560.35.05", "580.82.07", "nothing"
STUBS = "/opt/conda/lib/stubs"


def old(layout):
    return layout.cuda("12.6", OLD)


def new(layout):
    return layout.cuda("13.0", NEW, [535, 570, 580])


def red_hat(layout):
    return layout.remove("/etc/debian_version", f"/etc/ld.so.conf.d/{layouts.TRIPLET}.conf")


# What the loader takes with `--gpus`, what it takes with CDI, and the layout.
LAYOUTS = {
    "no CUDA": (HOST, HOST, lambda each: each),
    "12.6, compat not on the path": (HOST, HOST, old),
    "12.6, compat on the path": (OLD, OLD, lambda each: old(each).path(COMPAT, "/usr/local/nvidia/lib")),
    "12.5, compat on the path": ("555.42.06", "555.42.06", lambda each: each.cuda("12.5", "555.42.06").path(COMPAT)),
    "12.8, compat on the path": ("570.86.10", "570.86.10", lambda each: each.cuda("12.8", "570.86.10").path(COMPAT)),
    "the driver first on the path": (HOST, HOST, lambda each: old(each).path(SYSTEM, COMPAT)),
    "semicolons and slashes": (OLD, OLD, lambda each: old(each).path(f"/none;/{COMPAT}//")),
    "a relative entry": (OLD, OLD, lambda each: old(each).path(COMPAT[1:])),
    "an empty entry": (OLD, OLD, lambda each: each.libcuda("", OLD).path("/none", "")),
    "dot dot after a link": (OLD, OLD, lambda each: old(each).path("/usr/local/cuda/../cuda-12.6/compat")),
    "dot dot after nothing": (HOST, HOST, lambda each: old(each).path(f"/none/..{COMPAT}")),
    "a link above the root": (OLD, OLD, lambda each: old(each).link("/up", "../" * 20 + COMPAT).path("/up")),
    "a dangling link": (OLD, OLD, lambda each: old(each).link(f"/a/{SONAME}", "gone").path("/a", COMPAT)),
    "a file that loops": (HOST, HOST, lambda each: old(each).link(f"/a/{SONAME}", SONAME).path("/a", COMPAT)),
    "a directory that loops": (OLD, OLD, lambda each: old(each).link("/a", "a").path("/a", COMPAT)),
    "another architecture": (HOST, HOST, lambda each: each.libcuda("/a", OLD, machine=FOREIGN).path("/a")),
    "an empty file on the path": (NOTHING, NOTHING, lambda each: each.put(f"/a/{SONAME}").path("/a")),
    "a directory of that name": (NOTHING, NOTHING, lambda each: each.put(f"/a/{SONAME}/x").path("/a")),
    "no link on the path": (HOST, HOST, lambda each: each.libcuda("/a", OLD, linked=False).path("/a")),
    "a link that ldconfig makes": (OLD, OLD, lambda e: e.libcuda("/a", OLD, False).conf("z.conf", "/a").path("/a")),
    "preloaded": (OLD, OLD, lambda each: old(each).setting(LD_PRELOAD=f"/none.so {COMPAT}/libcuda.so.{OLD}")),
    "ld.so.preload": (OLD, OLD, lambda each: old(each).put("/etc/ld.so.preload", f"{COMPAT}/{SONAME}\n")),
    "an early conf, as vLLM had": (HOST, OLD, lambda each: old(each).conf("00-cuda-compat.conf", f"{COMPAT}/")),
    "a late conf": (HOST, HOST, lambda each: old(each).conf("zz.conf", COMPAT)),
    "a conf saved on Windows": (HOST, OLD, lambda each: old(each).conf("a.conf", "# x\r", f"  {COMPAT} \r")),
    "a conf with a BOM": (HOST, HOST, lambda each: old(each).conf("a.conf", f"\ufeff{COMPAT}")),
    "a hidden conf and a comment": (HOST, HOST, lambda e: old(e).conf(".a.conf", COMPAT).conf("b.conf", f"#{COMPAT}")),
    "a relative include": (HOST, OLD, lambda each: old(each).conf("a.conf", "include d/*").conf("d/x", COMPAT)),
    "Red Hat, any conf": (HOST, OLD, lambda each: red_hat(old(each)).conf("cuda.conf", COMPAT)),
    "13.0, switched on": (NEW, NEW, new),
    "13.0, behind the driver": (HOST, HOST, lambda each: new(each).path(SYSTEM)),
    "13.0, behind an early conf": (NEW, OLD, lambda each: new(each).libcuda("/a", OLD).conf("0.conf", "/a")),
    "a newer driver baked in": (NEW, NEW, lambda each: each.libcuda(SYSTEM, NEW)),
    "an older driver baked in": (HOST, HOST, lambda each: each.libcuda(SYSTEM, "570.86.10")),
    "left by docker commit": (
        HOST,
        HOST,
        lambda e: e.put(f"{SYSTEM}/libcuda.so.{NEW}").link(f"{SYSTEM}/{SONAME}", "x"),
    ),
    "stubs on the path": (HOST, HOST, lambda each: each.stub(f"{STUBS}/libcuda.so").path(STUBS)),
    "a linked stub": (
        STUB_TEXT,
        STUB_TEXT,
        lambda each: each.stub(f"{STUBS}/libcuda.so").link(f"{STUBS}/{SONAME}", "libcuda.so").path(STUBS),
    ),
    "stubs in a conf": (HOST, STUB_TEXT, lambda each: each.stub(f"{STUBS}/libcuda.so").conf("cuda.conf", STUBS)),
    "a stub copied over the link": (STUB_TEXT, STUB_TEXT, lambda each: each.stub(f"{SYSTEM}/{SONAME}")),
}
CASES = [(name, via) for name in LAYOUTS for via in ("gpus", "cdi")]


def look(layout, via, env):
    question = Question(rootfs=str(layout.top), env=env, driver_version=HOST, via=via)
    return gather_facts(Host(), question)


def identity(subject, target):
    """What `which` would print for the library that is predicted."""
    (library,) = findings.loads(subject, target).values()
    if not library or library.defect == "broken":
        return NOTHING
    return STUB_TEXT if library.defect == "stub" else library.version


def as_the_toolkit(layout, via):
    """Mounts the driver, and gives ldconfig's arguments, as toolkit 1.20 does."""
    debian = layout.at("/etc/debian_version").exists()
    directory = SYSTEM if debian else "/usr/lib64"
    layout.libcuda(directory, HOST, linked=False)
    newer = ["/usr/local/cuda-13.0/compat"] if layout.at("/usr/local/cuda-13.0").exists() else []
    if via == "gpus":
        return [*newer, directory]
    layout.conf("00-compat-1.conf", *newer).conf("zz-nvcr-1.conf", directory)
    return []


class Case:
    def __init__(self, top, name, via):
        self.layout = layout = LAYOUTS[name][2](Layout(top, compiled))
        subject, target = look(layout, via, layout.env)
        self.predicted = identity(subject, target)
        self.failed = any(each.status == "fail" for each in findings.diagnose(subject, target))
        docker = re.search(r"Docker: docker run (.*) \.\.\.", remedy.fix(subject, target))
        self.fix = variables(shlex.split(docker.group(1))[1::2]) if self.failed and docker else {}
        self.arguments = as_the_toolkit(layout.with_program(), via)

    def script(self):
        top = f"/layouts/{self.layout.top.name}"
        lines = [f"{layouts.GLIBC.format(top=top)} && ldconfig -r {top} {' '.join(self.arguments)}"]
        for result, env in (("taken", self.layout.env), ("fixed", {**self.layout.env, **self.fix})):
            words = shlex.join(f"{name}={value}" for name, value in env.items())
            lines.append(f"env {words} chroot {top} /base/which >{top}/{result}")
        return "\n".join(lines)

    def result(self, name):
        return self.layout.at(name).read_text().strip()


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    top = tmp_path_factory.mktemp("layouts")
    made = {case: Case(top / str(number), *case) for number, case in enumerate(CASES)}
    (top / "run.sh").write_text("\n".join(each.script() for each in made.values()))
    run(
        "docker",
        "run",
        "--rm",
        "--network=none",
        f"-v={top}:/layouts",
        images.debian_image(),
        "sh",
        "-e",
        "/layouts/run.sh",
    )
    return made


# One test, so that the layouts are built once when tests run side by side.
def test_every_prediction_and_every_fix_holds(cases):
    expected = {(name, via): LAYOUTS[name][via == "cdi"] for name, via in cases}
    assert {key: each.result("taken") for key, each in cases.items()} == expected
    assert {key: each.predicted for key, each in cases.items()} == expected

    # The same layouts once more, from the cache that the real ldconfig wrote.
    as_they_are = {key: identity(*look(each.layout, "none", each.layout.env)) for key, each in cases.items()}
    assert as_they_are == expected

    unusable = {key for key, taken in expected.items() if taken in (OLD, "555.42.06", STUB_TEXT, NOTHING)}
    assert {key for key, each in cases.items() if each.failed} == unusable | {
        ("13.0, behind the driver", via) for via in ("gpus", "cdi")
    }
    fixed = {key: each.result("fixed") for key, each in cases.items() if each.failed}
    assert fixed == {(name, via): NEW if name.startswith("13.0") else HOST for name, via in fixed}
