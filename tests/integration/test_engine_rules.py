"""Our reading of an engine's files, which stands in for it in a mounted image, agrees with the real program's."""

import json
import shutil

import pytest

from plugins.module_utils.base.host import Host
from plugins.module_utils.base.toml_values import text_at
from plugins.module_utils.concerns.toolkit.engines.probe import containerd, docker, versions
from plugins.module_utils.concerns.toolkit.engines.probe import engines as probes
from plugins.module_utils.concerns.toolkit.engines.probe.launch import Launch, Programs
from plugins.module_utils.concerns.toolkit.state import STOPS
from tests.lab import engines
from tests.unit.toolkit.files import CRI_3, RUNTIME, engine
from tests.unit.toolkit.test_containerd import SITE
from tests.unit.toolkit.test_cri_faults import CONTAINERD_LASTING, CONTAINERD_MENDED, NVIDIA, SOUND, V2, entry
from tests.unit.toolkit.test_docker_faults import ADD, LASTING, ORDINARY, OURS

pytestmark = pytest.mark.quick

NEW_NVIDIA = entry("nvidia", RUNTIME, table=f'[plugins."{CRI_3}"')
SLIPS = ("a=b", 'a="b', "a=True", "a = 1 b = 2", "[a\nb=1", 'a=["x" "y"]', 'a=["x"', 'a="x"]', "a", "a b=1", "[a]]")
MORE_SLIPS = ("a=1\na=2", "[a]\nb=1\n[a.b]", "a=\u201cx\u201d", "a={b=1", "a=", "[a]\n['a']")
ODDITIES = ("[a.b]\n[a]", "[[a]]\nb=1\n[[a]]\nb=2", "a='''\n[b]\n[b]'''", "a=[\n'x', # c\n]", "a=1979-05-27T07:32:00Z")
MORE_ODDITIES = ("a=-1.5e3", "a=[{b='c'}, {b='d'}]", "a={b=1, c={d='e'}}", 'a."b.c" = "\\"" # d', "a=[[1], ['b']]\r\n")
CONTAINERD_FILES = [
    *({"config.toml": text} for text, *_ in (*CONTAINERD_LASTING, *CONTAINERD_MENDED) if "gone.toml" not in text),
    *(
        {"config.toml": V2 + text}
        for text in (*SLIPS, *MORE_SLIPS, *ODDITIES, *MORE_ODDITIES, NEW_NVIDIA, "[plugins.cri]")
    ),
    *({"config.toml": text} for text in ("", SOUND, NVIDIA, 'version = "2"', 'disabled_plugins = ["cri"]')),
    {"config.toml": entry("nvidia", RUNTIME, table="[plugins.cri")},
    {"config.toml": "version = 3\n" + NEW_NVIDIA},
    {"config.toml": 'imports = ["a.toml"]\n' + SITE, "a.toml": V2 + NVIDIA},
    {"config.toml": 'imports = ["a.toml"]\n' + SOUND, "a.toml": SITE},
    {"config.toml": 'imports = ["a.toml"]\n' + SITE, "a.toml": "version = 3\n" + NEW_NVIDIA},
    {"config.toml": 'imports = ["a.toml"]\n' + SITE, "a.toml": "version = 4\n" + NEW_NVIDIA},
]


def essentials(cri):
    runtimes = containerd.runtimes(cri)
    programs = {
        name: (text_at(each, "runtime_type"), text_at(each, "options", "BinaryName")) for name, each in runtimes.items()
    }
    return containerd.default_runtime(cri), programs


@pytest.mark.parametrize("suite", engines.CONTAINERD_SUITES)
def test_containerd_refuses_the_same_files_and_finds_the_same_runtimes(suite, tmp_path):
    program, version = engines.containerd(suite)
    host, main, differences = Host(), str(tmp_path / "config.toml"), []
    for texts in [*CONTAINERD_FILES, {"config.toml": host.run([str(program), "config", "default"]).out}]:
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        dump, files = host.run([str(program), "--config", main, "config", "dump"]), containerd.load(host, main, version)
        theirs = essentials(containerd.cri_settings_in(dump.out)) if dump.ok else "refused"
        ours = (
            "refused" if containerd.rejection(files, version) else essentials(containerd.cri_settings(files, version))
        )
        if dump.ok and probes.with_settings(engine("containerd"), dump.out).cri_disabled:
            ours, theirs = containerd.disables_cri(files), True
        if ours != theirs:
            differences.append((texts, ours, theirs, dump.err))
    assert differences == []


DOCKERD = shutil.which("dockerd")
# No dockerd starts with this, and it is looked at last.
STOPPER = "--max-concurrent-uploads=-1"


@pytest.mark.skipif(not DOCKERD, reason="there is no dockerd on this machine")
def test_dockerd_refuses_the_same_settings(tmp_path):
    host, file, differences = Host(), tmp_path / "daemon.json", []
    version = versions.installed(host, "docker").version
    places = [f"--config-file={file}", *(f"--{each}={tmp_path}/{each}" for each in ("exec-root", "pidfile"))]
    cases = [(settings, options) for settings, options, *_ in LASTING if "proxies" not in settings]
    ordinary = {key: value for key, value in ORDINARY.items() if key != "proxies"}
    for settings, options in [*cases, ({}, ADD), (ordinary, "-H fd://"), ({"site": {"debug": True}}, "")]:
        config, launch = (
            {**OURS, **settings},
            Launch((DOCKERD, "--bridge=none", "--iptables=false", "--ip-forward=false", *places, *options.split())),
        )
        file.write_text(json.dumps(config))
        said = host.run([*launch.argv, STOPPER]).err
        assert "unable to configure" in said
        read = [*docker.when_read(str(file), config, version), *docker.with_options(str(file), config, launch, version)]
        later = docker.when_started(str(file), config, launch, Programs(host, DOCKERD), version)
        refused = "max concurrent uploads" not in said
        # What dockerd only finds as it starts lies beyond the stopper.
        if (read and not refused) or (refused and not read and all(each.effect != STOPS for each in later)):
            differences.append((settings, options, read, said))
    assert differences == []
