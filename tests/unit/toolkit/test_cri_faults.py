"""containerd, CRI-O, k3s and RKE2 are sound when they will start and can run a pod with the nvidia runtime."""

import json
import os
from dataclasses import replace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import NOT_RUN, Result
from plugins.module_utils.cli import bundle
from plugins.module_utils.concerns.toolkit.engines import change, docker
from plugins.module_utils.concerns.toolkit.engines.request import EngineOptions, Request
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.builders import Tree
from tests.unit.plantings import answer
from tests.unit.toolkit.files import CRI_2, CRI_3, MAIN, RUNC_V2, RUNTIME, configured, cri, engine, planned
from tests.unit.toolkit.machines import CONMON, SHIM, finding, install, probed, program, told
from tests.unit.toolkit.test_containerd import DROP_IN, SITE, TABLE, runtimes
from tests.unit.toolkit.test_other_engines import CRUN, PACKAGED


def entry(name, binary="", kind=RUNC_V2, table=TABLE):
    options = f'{table}.containerd.runtimes.{name}.options]\nBinaryName = "{binary}"\n' if binary else ""
    return f'{table}.containerd.runtimes.{name}]\nruntime_type = "{kind}"\n{options}'


V2, RUNC, NVIDIA = "version = 2\n", entry("runc"), entry("nvidia", RUNTIME)
SOUND = V2 + RUNC + NVIDIA
DEFAULT = f'{TABLE}.containerd]\ndefault_runtime_name = "%s"\n'
# The file, containerd's version, and what the finding names.
CONTAINERD_LASTING = [
    (RUNC + NVIDIA, "1.7.24", f"ignores the nvidia runtime in {MAIN}"),
    (SOUND.replace("= 2", "= 3"), "2.1.9", "does not fit the file's version"),
    (SOUND + NVIDIA, "1.7.24", f"{MAIN}, line 8: the table"),
    (SOUND.replace("= 2", "= 3"), "1.7.24", "version 3"),
    (SOUND.replace("= 2", "= 4"), "2.1.9", "version 4"),
    ('disabled_plugins = ["cri"]\n' + SOUND, "2.1.9", 'the plugin name "cri"'),
    ('imports = ["gone.toml"]\n' + SOUND, "2.1.9", "/etc/containerd/gone.toml, which does not exist"),
    (SOUND + DEFAULT % "nvidia-container-runtime", "2.1.9", "is not among the runtimes"),
    (SOUND + f"{TABLE}]\nsystemd_cgroup = true\n", "1.7.24", "systemd_cgroup"),
    (SOUND + f'{TABLE}.registry]\nconfig_path = "/a"\nmirrors.b.endpoint = []\n', "1.7.24", "registry.mirrors"),
    (V2 + RUNC + entry("nvidia", RUNTIME, "nvidia"), "1.7.24", "names no shim"),
    (V2 + RUNC + entry("nvidia", RUNTIME, "io.containerd.runc.v1"), "2.1.9", "containerd-shim-runc-v1"),
    (V2 + entry("runc", "/opt/runc") + NVIDIA, "2.1.9", "/opt/runc"),
]
CONTAINERD_MENDED = [
    (V2 + entry("nvidia", RUNTIME, table=f'[plugins."{CRI_3}"'), "1.7.24", "ignores the nvidia runtime"),
    (V2 + NVIDIA, "1.7.24", "the default runtime runc is not among"),
    (V2 + RUNC + DEFAULT % "nvidia", "2.1.9", "the default runtime nvidia is not among"),
    (V2 + RUNC + entry("nvidia"), "2.1.9", "names no program"),
    (V2 + RUNC + entry("nvidia", RUNTIME, ""), "2.1.9", f"the nvidia runtime in {MAIN} has no runtime_type"),
    (V2 + entry("runc", kind="") + NVIDIA, "1.7.24", f"the runc runtime in {MAIN} has no runtime_type"),
    (V2 + RUNC + entry("nvidia", "nvidia-runtime"), "2.1.9", "nvidia-runtime"),
]


def as_role_sees(host, name, version):
    """With the version that a live engine tells."""
    return replace(probed(host, name), version=version)


@pytest.mark.parametrize(("text", "version", "named"), CONTAINERD_LASTING, ids=[each[2] for each in CONTAINERD_LASTING])
def test_a_containerd_that_the_role_cannot_mend_fails_and_is_refused(image, text, version, named):
    install(image, "containerd", version)
    image.put(MAIN, text)
    found = finding(image, "containerd")
    assert found.status == "fail" and named in told(found)
    with pytest.raises(NodeError):
        planned(as_role_sees(image, "containerd", version), {MAIN: text})


@pytest.mark.parametrize(("text", "version", "named"), CONTAINERD_MENDED, ids=[each[2] for each in CONTAINERD_MENDED])
def test_a_containerd_that_the_role_mends_fails_only_until_then(image, text, version, named):
    install(image, "containerd", version)
    image.put(MAIN, text)
    found = finding(image, "containerd")
    assert found.status == "fail" and named in told(found)
    image.put(MAIN, configured(as_role_sees(image, "containerd", version), {MAIN: text})[MAIN])
    assert finding(image, "containerd").status == "pass"


@pytest.mark.parametrize("text", [SOUND, "version = 3\n" + entry("nvidia", RUNTIME, table=f'[plugins."{CRI_3}"')])
def test_an_image_that_does_not_say_its_containerds_version_gets_the_benefit_of_the_doubt(image, text):
    install(image, "containerd")
    image.put(MAIN, text)
    assert finding(image, "containerd").status == "pass"
    image.remove(SHIM)
    assert finding(image, "containerd").status == "fail"


@pytest.mark.parametrize(("beside", "status"), [("kubelet", "fail"), ("nerdctl", "warn"), ("dockerd", "skip")])
def test_a_runtime_that_no_cri_plugin_uses_is_no_pass(image, beside, status):
    install(image, "containerd", "1.7.24")
    program(image, f"/usr/bin/{beside}")
    image.put(MAIN, f'disabled_plugins = ["{CRI_2}"]\n{SOUND}')
    assert finding(image, "containerd").status == status
    image.put(MAIN, 'disabled_plugins = ["cri"]')
    assert finding(image, "containerd").status == ("warn" if beside == "kubelet" else "skip")


@pytest.mark.parametrize(
    ("text", "status"),
    [("[debug]\nlevel = debug\n", "fail"), ('imports = ["a"]', "fail"), (V2 + entry("kata"), "skip")],
)
def test_of_dockers_containerd_it_only_matters_that_it_starts(image, text, status):
    install(image, "docker")
    install(image, "containerd", "1.7.24")
    image.put(MAIN, text)
    assert finding(image, "containerd").status == status
    if status == "fail":
        with pytest.raises(NodeError, match=MAIN):
            docker.require_sound_containerd(full_probe.read_state(image))


@pytest.mark.parametrize(("main", "own"), [(4, 2), (4, 3), (3, 2)])
def test_from_23_a_drop_in_has_its_own_version_and_its_runc_is_the_model(image, main, own):
    files = {MAIN: f'version = {main}\nimports = ["conf.d/*.toml"]\n', DROP_IN: SITE.replace("= 2", f"= {own}")}
    found = engine("containerd", "2.3.4")
    after = configured(found, files)
    assert runtimes(after[MAIN], CRI_3)["nvidia"]["options"] == {"SystemdCgroup": True, "BinaryName": RUNTIME}
    assert after[DROP_IN] == files[DROP_IN] and planned(found, after).files == {}
    install(image, "containerd", "2.3.4")
    for path in files:
        image.put(path, after[path])
    assert probed(image, "containerd").systemd_cgroup == {"runc": True, "nvidia": True}
    with pytest.raises(NodeError):
        planned(engine("containerd", "2.2.7"), files)


def test_from_23_a_value_is_changed_under_the_plugin_that_its_file_uses():
    files = {MAIN: 'version = 4\nimports = ["conf.d/*.toml"]\n', DROP_IN: V2 + DEFAULT % "runc"}
    after = configured(engine("containerd", "2.3.4"), files, default_runtime=True)
    assert cri(after[DROP_IN])["containerd"] == {"default_runtime_name": "nvidia"}
    with pytest.raises(NodeError, match="config migrate"):
        planned(engine("containerd", "2.3.4"), {MAIN: SITE.replace("= 2", "= 4")})


THEIRS = "/etc/crio/crio.conf.d/99-nvidia.conf"
NO_MONITOR = f'[crio.runtime.runtimes.nvidia]\nruntime_path = "{RUNTIME}"\nruntime_type = "oci"\n'
WHOLE = f'{NO_MONITOR}monitor_path = "{CONMON}"\n'


def crio(host, files, version="1.33.0"):
    install(host, "crio", version)
    files = {PACKAGED: CRUN, **files}
    for path, text in files.items():
        host.put(path, text)
    # Of what `crio config` prints (1.34.11, pkg/config/template.go), only the headers are read.
    host.answer("--config-dir", "[crio.runtime.runtimes.nvidia]\n")
    return files


@pytest.mark.parametrize("machine", ["image", "live"])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        (NO_MONITOR, f"the nvidia runtime in {THEIRS} has no monitor_path, and conmon is not"),
        ('[crio.runtime]\ndefault_runtime = "nvidia"\n' + NO_MONITOR, "has no monitor_path"),
        (WHOLE.replace(CONMON, "/usr/bin/conmon"), "needs /usr/bin/conmon"),
        (WHOLE.replace(RUNTIME, ""), "names no program"),
        ('[crio.runtime]\ndefault_runtime = "nvidia"\n', "none has that name"),
    ],
)
def test_a_crio_that_the_role_mends_fails_only_until_then(request, machine, text, named):
    host = request.getfixturevalue(machine)
    files = crio(host, {THEIRS: text})
    found = finding(host, "crio")
    assert found.status == "fail" and named in told(found)
    for path, after in configured(probed(host, "crio"), files).items():
        host.put(path, after)
    assert finding(host, "crio").status == "pass"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (WHOLE + WHOLE, "defined twice"),
        (WHOLE.replace('"oci"', f'"{RUNC_V2}"'), "unknown runtime_type"),
        (WHOLE + '[crio.runtime]\ndefault_runtime = "kata"\n', "makes kata the default"),
        (WHOLE + "inherit_default_runtime = true\n", "inherit_default_runtime"),
        (
            WHOLE + '[crio.runtime.runtimes.crun]\nruntime_path = "/usr/libexec/crio/crun"\n',
            f'monitor_path = "{CONMON}"',
        ),
    ],
)
def test_a_crio_that_the_role_cannot_mend_fails_and_is_refused(image, text, named):
    files = crio(image, {THEIRS: text})
    found = finding(image, "crio")
    assert found.status == "fail" and named in told(found)
    with pytest.raises(NodeError):
        planned(probed(image, "crio"), files)


def test_crios_built_in_runtime_needs_conmon_only_if_its_program_is_there(image):
    crio(image, {THEIRS: WHOLE}, "1.30.2")
    assert finding(image, "crio").status == "pass"
    program(image, "/usr/sbin/runc")
    assert "built-in runc runtime has no monitor_path" in told(finding(image, "crio"))


@pytest.mark.parametrize(
    "mend",
    [
        lambda host: program(host, "/usr/bin/conmon"),
        lambda host: host.put("/etc/crio/crio.conf", f'[crio.runtime]\nconmon = "{CONMON}"\n'),
        lambda host: host.put(
            "/etc/systemd/system/crio.service.d/a.conf", f"[Service]\nEnvironment=CONTAINER_CONMON={CONMON}"
        ),
        lambda host: host.put("/etc/crio/crio.conf.d/zz/site", WHOLE),
    ],
)
def test_conmon_is_found_wherever_crio_finds_it(image, mend):
    crio(image, {THEIRS: NO_MONITOR})
    mend(image)
    assert finding(image, "crio").status == "pass"


BASE = '{{ template "base" . }}\n'
GENERATED = V2 + RUNC + entry('"nvidia"', RUNTIME)


def rancher(host, name, template, generated=GENERATED, toolkit=True):
    folder = f"/var/lib/rancher/{name}/agent/etc/containerd"
    install(host, name, toolkit=toolkit)
    if template:
        host.put(f"{folder}/config.toml.tmpl", BASE + template)
    if generated:
        host.put(f"{folder}/config.toml", generated + template)
    return folder


@pytest.mark.parametrize("name", ["k3s", "rke2"])
@pytest.mark.parametrize(
    ("template", "generated", "named"),
    [
        (entry("nvidia"), GENERATED, "runtimes.nvidia]"),
        (entry("nvidia"), "", "runtimes.nvidia]"),
        (entry("runc"), GENERATED, "runtimes.runc]"),
        (f"{TABLE}.cni]\n", f"{GENERATED}{TABLE}.cni]\n", "cni] is defined twice"),
        ("[debug]\nlevel = debug\n", GENERATED, "line 3"),
        (DEFAULT % "kata", GENERATED, "kata is not among"),
    ],
)
def test_a_template_that_containerd_will_refuse_is_named(image, name, template, generated, named):
    folder = rancher(image, name, template, generated)
    found = finding(image, name)
    assert found.status == "fail" and named in told(found) and f"{folder}/config.toml.tmpl" in found.evidence[0]
    with pytest.raises(NodeError, match=r"config\.toml\.tmpl"):
        planned(probed(image, name), {})


def test_the_toolkit_is_not_installed_where_it_would_make_the_table_a_second_one(image):
    rancher(image, "k3s", entry("nvidia", "/opt/n"), V2 + RUNC, toolkit=False)
    with pytest.raises(NodeError, match="repeats"):
        change.require_possible(probed(image, "k3s"), False)


def test_a_template_that_adds_only_its_own_passes_also_before_the_next_start(image):
    folder = rancher(image, "k3s", entry("kata", kind="io.containerd.kata.v2"))
    assert finding(image, "k3s").status == "pass"
    image.put(f"{folder}/config.toml", GENERATED + NVIDIA)
    os.utime(f"{image.root}{folder}/config.toml", (0, 1))
    assert finding(image, "k3s").status == "pass"


def test_a_broken_drop_in_of_k3s_is_named(image):
    folder = rancher(image, "k3s", "", 'imports = ["config.toml.d/*.toml"]\n' + GENERATED)
    image.put(f"{folder}/config.toml.d/a.toml", NVIDIA + NVIDIA)
    assert "config.toml.d/a.toml, line 5" in told(finding(image, "k3s"))


def test_a_k3s_that_still_names_the_operators_runtime_is_restarted(image):
    rancher(image, "k3s", "", GENERATED.replace(RUNTIME, "/usr/local/nvidia/toolkit/nvidia-container-runtime"))
    assert "fail The nvidia runtime of k3s names a program that is gone" in told(finding(image, "k3s"))
    assert planned(probed(image, "k3s"), {}).files == {}
    assert change.is_behind(Request(probed(image, "k3s"), EngineOptions(), dict))


def test_a_default_that_k3s_cannot_find_stops_it(image):
    rancher(image, "k3s", "", "", toolkit=False)
    image.put("/etc/rancher/k3s/config.yaml", "default-runtime: nvidia\n")
    assert "fail k3s cannot start" in told(finding(image, "k3s"))


def engine_down(node):
    return next(each for each in diagnose.diagnose(full_probe.read_state(node)) if each.id == "toolkit.engine_down")


def test_a_failed_engine_is_quoted(node):
    crio(node, {THEIRS: NO_MONITOR})
    answer("systemctl list-units", "crio.service loaded failed failed\n")(node)
    # CRI-O 1.34.11, pkg/config/config.go
    said = (
        'failed to translate monitor fields for runtime nvidia: exec: \\"conmon\\": executable file not found in $PATH'
    )
    answer("journalctl --boot --unit=crio", f'level=info msg="Starting CRI-O"\nlevel=fatal msg="{said}"\n')(node)
    for found in (engine_down(node), finding(node, "crio")):
        assert found.status == "fail" and "executable file not found" in found.evidence[-1]


# containerd 1.7.34, cmd/ctr/commands/plugins/plugins.go, with the message of pkg/cri/config/config.go
LISTING = "Type:  io.containerd.grpc.v1\nID:    cri\nError:\n       Code:     Unknown\n       Message:  %s\n"


@pytest.mark.parametrize(
    ("listing", "status"),
    [
        (LISTING % "invalid plugin config: `default_runtime_name` is empty", "fail"),
        ("ID:  cri\n", "pass"),
        (Result(NOT_RUN), "skip"),
    ],
)
def test_a_running_containerd_is_asked_whether_its_cri_plugin_loaded(node, listing, status):
    install(node, "containerd", "1.7.24")
    answer("config dump", SOUND)(node)
    answer("InvocationID -- containerd", "ActiveState=active\nInvocationID=1\n")(node)
    answer("plugins ls", listing)(node)
    found = engine_down(node)
    assert found.status == status and (status != "fail" or "is empty" in found.evidence[0])


def test_a_bundle_keeps_the_faults_and_no_password(image, tmp_path_factory):
    install(image, "containerd", "1.7.24")
    image.put(MAIN, f'{V2}{NVIDIA}{TABLE}.registry.configs.r.auth]\npassword = "Zq7registry"\n')
    kept = Tree(tmp_path_factory.mktemp("bundle"))
    kept.put(f"/{bundle.RECORD}", bundle._record(full_probe.read_state(image), True))
    state, _ = bundle.load(kept, f"/{bundle.RECORD}")
    assert finding(image, "containerd") in diagnose.diagnose(state, True)
    image.put(MAIN, "password = Zq7registry\n")
    assert (
        "Zq7"
        not in json.dumps(vars(finding(image, "containerd")))
        + bundle._record(full_probe.read_state(image), True).decode()
    )
