"""containerd's files gain the runtime and lose nothing."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.plugin_utils import toml_text
from tests.unit.builders import CHECKOUT
from tests.unit.toolkit.files import CRI_2, CRI_3, MAIN, RUNC_V2, RUNTIME, configured, cri, engine, planned, toml

V16, V17, V21 = (engine("containerd", each) for each in ("1.6.20", "1.7.24", "2.1.9"))
DROP_IN = "/etc/containerd/conf.d/10-site.toml"
IMPORTS = 'version = 2\nimports = ["/etc/containerd/conf.d/*.toml"]\n'
TABLE = f'[plugins."{CRI_2}"'
SITE = f"""# Ask the platform team first.
version = 2

{TABLE}.cni]
  bin_dir = "/usr/lib/cni"  # Debian's

{TABLE}.containerd.runtimes.runc]
  runtime_type = "{RUNC_V2}"
  base_runtime_spec = "/etc/containerd/base.json"
  {TABLE}.containerd.runtimes.runc.options]
    SystemdCgroup = true

# Scraped by the monitoring.
[metrics]
  address = "127.0.0.1:1338"
"""


def runtimes(text, plugin=CRI_2):
    return cri(text, plugin)["containerd"]["runtimes"]


def test_the_runtime_is_runc_with_another_program_and_the_rest_is_untouched():
    after = configured(V17, {MAIN: SITE})[MAIN]
    assert after.startswith(SITE)
    assert runtimes(after)["nvidia"] == {
        "runtime_type": RUNC_V2,
        "base_runtime_spec": "/etc/containerd/base.json",
        "options": {"SystemdCgroup": True, "BinaryName": RUNTIME},
    }


def test_a_later_change_of_cgroup_driver_is_followed_and_a_users_own_program_kept():
    after = configured(V17, {MAIN: SITE})[MAIN].replace("true", "false", 1).replace(RUNTIME, "/opt/n")
    options = runtimes(configured(V17, {MAIN: after})[MAIN])["nvidia"]["options"]
    assert options == {"SystemdCgroup": False, "BinaryName": "/opt/n"}


def test_an_entry_that_an_old_nvidia_ctk_left_without_a_type_gets_one():
    before = f'version = 2\n{TABLE}.containerd.runtimes.nvidia.options]\nBinaryName = "/n"\n'
    assert runtimes(configured(V21, {MAIN: before})[MAIN])["nvidia"]["runtime_type"] == RUNC_V2


@pytest.mark.parametrize("before", [None, "", "\n# disabled_plugins = ['cri']\n", "disabled_plugins = []\n[debug]\n"])
@pytest.mark.parametrize(
    ("found", "version", "plugin", "names"),
    [
        (V17, 2, CRI_2, {"runc", "nvidia"}),
        (V21, 3, CRI_3, {"nvidia"}),
        (engine("containerd"), 2, CRI_2, {"runc", "nvidia"}),
    ],
)
def test_a_file_with_no_plugin_settings_gets_a_version_and_runc_survives(before, found, version, plugin, names):
    after = configured(found, {} if before is None else {MAIN: before})[MAIN]
    assert (toml(after)["version"], set(runtimes(after, plugin))) == (version, names)


@pytest.mark.parametrize(("found", "enabled"), [(V16, None), (V17, True), (V21, None)])
def test_cdi_is_switched_on_where_it_is_there_and_off(found, enabled):
    assert cri(configured(found, {MAIN: SITE}, cdi=True)[MAIN]).get("enable_cdi") is enabled


@pytest.mark.parametrize(("found", "edited"), [(V16, DROP_IN), (V17, DROP_IN), (V21, MAIN)])
def test_an_import_that_replaces_the_cri_table_is_the_file_to_edit(found, edited):
    assert list(planned(found, {MAIN: IMPORTS, DROP_IN: SITE}).files) == [edited]
    after = configured(found, {MAIN: IMPORTS, DROP_IN: SITE})
    assert runtimes(after[edited])["nvidia"]["options"]["SystemdCgroup"] is True


def test_a_default_is_set_in_the_import_that_overrides_it():
    files = {MAIN: IMPORTS, DROP_IN: f'version = 2\n{TABLE}.containerd]\ndefault_runtime_name = "kata"\n'}
    after = configured(V21, files, default_runtime=True)
    assert cri(after[DROP_IN])["containerd"] == {"default_runtime_name": "nvidia"}
    assert configured(V21, after, present=False) == files


@pytest.mark.parametrize(("found", "edited"), [(V16, MAIN), (V17, DROP_IN)])
def test_a_relative_pattern_is_not_beside_the_file_for_16(found, edited):
    assert list(planned(found, {MAIN: 'version = 2\nimports = ["conf.d/*.toml"]', DROP_IN: SITE}).files) == [edited]


def test_imports_may_nest_and_loop():
    files = {MAIN: 'version = 2\nimports = ["a.toml"]', DROP_IN: SITE}
    files["/etc/containerd/a.toml"] = 'imports = ["config.toml", "conf.d/10-site.toml"]'
    result = planned(V17, files)
    assert list(result.files) == [DROP_IN]
    assert [toml(each.decode()).get("imports") for each in result.trial] == [["d/001.toml", "d/002.toml"], [], None]


@pytest.mark.parametrize(
    ("found", "files", "cause"),
    [
        (V17, {MAIN: '# disabled_plugins = []\ndisabled_plugins = ["cri"]'}, "line 2, disabled_plugins"),
        (V21, {MAIN: IMPORTS, DROP_IN: f'disabled_plugins = ["{CRI_2}"]'}, "10-site.toml.*disabled_plugins"),
        (V17, {MAIN: "version = 2\n[debug]\nlevel = debug\n"}, "config.toml cannot be read.*line 3"),
        (V17, {MAIN: IMPORTS, DROP_IN: "[a]\nb = 1\nb = 2"}, '10-site.toml.*(twice.*line 3|"b" already exists)'),
        (V17, {MAIN: b"# Z\xfcrich"}, "utf-8"),
        (V17, {MAIN: "[plugins.cri]\nsandbox_image = 'x'"}, "version 1"),
        (V17, {MAIN: 'version = "2"'}, "without quotes"),
        (V17, {MAIN: "version = 3"}, "1.7.24 cannot read"),
        (V21, {MAIN: IMPORTS, DROP_IN: "version = 4"}, "10-site.toml.*version 4, higher than the version 2"),
        (V21, {MAIN: SITE.replace("version = 2", "version = 3")}, "config migrate"),
        (V17, {MAIN: 'version = 2\nimports = "a.toml"'}, "list of strings"),
        (V17, {MAIN: 'version = 2\nimports = ["a.toml"]'}, "/etc/containerd/a.toml, which does not exist"),
        (V17, {MAIN: f"version = 2\n{TABLE}]\ncontainerd = 1"}, "containerd must be a table"),
        (V17, {MAIN: "#" * (toml_text.MAX_SIZE + 1)}, "larger than"),
        (V17, {MAIN: "a = " + "[" * 5000}, "nest"),
        (V17, {MAIN: "[" + "a." * 40 + "a]"}, "nest"),
    ],
)
def test_refusals_name_the_file_and_the_cause(found, files, cause):
    with pytest.raises(NodeError, match=cause):
        planned(found, files)


def test_a_file_saved_on_windows_keeps_its_line_ends():
    after = configured(V17, {MAIN: "\ufeff" + SITE.replace("\n", "\r\n")})[MAIN]
    assert after == configured(V17, {MAIN: SITE})[MAIN].replace("\n", "\r\n")


@pytest.mark.parametrize("files", [{}, {MAIN: SITE}], ids=["no file", "a site's"])
def test_absent_gives_back_the_very_bytes(files):
    after = configured(V17, files)
    assert configured(V17, after, present=False) == files


def test_absent_keeps_what_was_added_since_and_what_that_depends_on():
    after = configured(V17, {}, default_runtime=True)
    after[MAIN] += f'# Sandboxes\n{TABLE}.containerd.runtimes.kata]\nruntime_type = "kata"\n'
    left = configured(V17, after, present=False)[MAIN]
    assert (toml(left)["version"], cri(left)["containerd"].keys()) == (2, {"runtimes"})
    assert set(runtimes(left)) == {"runc", "kata"}
    assert "# Sandboxes" in left


CAPTURES = CHECKOUT.parent / "shared/data/nvidia-ctk"


@pytest.mark.skipif(not CAPTURES.is_dir(), reason=f"the real nvidia-ctk's results are not in {CAPTURES}")
@pytest.mark.parametrize(("case", "found", "plugin"), [("v2", V17, CRI_2), ("v3", V21, CRI_3)])
def test_the_effect_is_that_of_nvidia_ctk_whose_own_result_needs_no_change(case, found, plugin):
    def tree(moment):
        root = CAPTURES / f"containerd-{case}-kubeadm" / moment
        return {f"/{path.relative_to(root)}": path.read_text() for path in root.rglob("*.toml")}

    ours = cri(configured(found, tree("before"), default_runtime=True, cdi=True)[MAIN], plugin)
    assert ours == cri(tree("after")["/etc/containerd/conf.d/99-nvidia.toml"], plugin)
    assert planned(found, tree("after"), default_runtime=True, cdi=True).files == {}
    assert not any("nvidia" in text for text in configured(found, tree("after"), present=False).values())
