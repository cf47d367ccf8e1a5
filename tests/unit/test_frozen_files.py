"""What a release stored opens whole, and what it printed for other programs has kept its keys."""

import json
import re
from dataclasses import asdict

import pytest
import tomlkit
from packageurl import PackageURL

from plugins.module_utils.base.host import Host
from plugins.module_utils.cli import main as cli
from plugins.module_utils.cli.bundle import load
from plugins.module_utils.concerns.gres import config as gres_config
from plugins.module_utils.concerns.mig.config import parse_layout
from plugins.module_utils.concerns.mps import config as mps_config
from plugins.module_utils.concerns.seal import manifest
from plugins.module_utils.concerns.seal.state import Installed
from plugins.module_utils.concerns.settings import config as settings_config
from plugins.module_utils.concerns.toolkit.catalog import ENGINE_RECORD
from plugins.module_utils.registry import probes
from plugins.module_utils.system.stored_config.probe import read_stored
from plugins.module_utils.workflows.doctor.probe import full_probe
from plugins.module_utils.workflows.upgrade.apply import journal
from plugins.plugin_utils.fleet import report
from tests import frozen
from tests.unit.builders import Tree
from tests.unit.toolkit.files import configured, engine

EXIT_STATUS = {"pass": 0, "warn": 1, "fail": 2}


def each(pattern):
    return pytest.mark.parametrize("path", frozen.every(pattern), ids=frozen.title)


def recorded(folder):
    return load(Host(str(folder)), "/gpunode-bundle.json")


def doctor(capsys, folder, *options):
    status = cli.main(["doctor", "--json", "--root", str(folder), *options])
    return status, json.loads(capsys.readouterr().out)


@each("bundles/*")
def test_a_bundle_opens_with_every_value(path):
    saved = frozen.load(path / "gpunode-bundle.json")
    state, image = recorded(path)
    # What was added since is a further gap.
    restored = {**asdict(state), "gaps": asdict(state)["gaps"][: len(saved["state"]["gaps"])]}
    assert frozen.lost(saved["state"], restored) == []
    assert image == saved["image"]


@each("bundles/*")
def test_a_bundle_gives_its_findings_and_its_exit_status(path, capsys):
    was = frozen.load(path / "findings.json")
    status, now = doctor(capsys, path)
    found = {finding["id"]: finding for finding in now["findings"]}
    assert {finding["id"] for finding in was["findings"]} <= set(found)
    faults = {finding["id"]: finding["status"] for finding in was["findings"] if finding["status"] in ("warn", "fail")}
    assert {name: found[name]["status"] for name in faults} == faults
    # A check that now reads a new field must still judge the bundle by the old ones.
    judged = [finding["id"] for finding in was["findings"] if finding["status"] != "skip"]
    unjudged = {name: found[name]["evidence"] for name in judged if "not in the bundle" in str(found[name])}
    unjudged.pop("health.incomplete", None)
    assert unjudged == {}
    assert (now["status"], status) == (was["status"], EXIT_STATUS[was["status"]])


@each("doctor.json")
def test_the_doctors_json_keeps_its_keys(path, capsys):
    was, (_, now) = frozen.load(path), doctor(capsys, path.parent / "bundles/broken")
    assert frozen.shape(was) - frozen.shape(now) == set()
    assert now["schema"] == was["schema"]


@each("metrics.prom")
def test_the_metrics_keep_their_names_and_labels(path, capsys, tmp_path):
    def series(text):
        samples = re.findall(r"(?m)^(\w+)(.*)", text)
        return {(name, label) for name, rest in samples for label in ("", *re.findall(r'(\w+)="', rest))}

    doctor(capsys, path.parent / "bundles/broken", "--prometheus", str(tmp_path / "now.prom"))
    assert series(path.read_text()) - series((tmp_path / "now.prom").read_text()) == set()


@each("fleet.json")
def test_the_fleets_json_keeps_its_keys(path, monkeypatch):
    def result(name):
        state, _ = recorded(path.parent / "bundles" / name)
        monkeypatch.setattr(full_probe, "read_state", lambda *_, **__: state)
        return full_probe.diagnose(Tree(path.parent), "", False)

    was = frozen.load(path)
    now = json.loads(json.dumps(report.build({"shared": result("broken"), "vendor": result("vendor")}, was["created"])))
    assert frozen.shape(was) - frozen.shape(now) == set()
    assert frozen.lost({key: was[key] for key in ("schema", "status", "counts")}, now) == []
    assert [each for each in was["comparisons"] if each not in now["comparisons"]] == []


@each("nodes/*/etc/gpunode/manifest.json")
def test_the_manifest_tags_and_sbom_of_the_same_image_say_what_they_said(path):
    was, release = frozen.load(path), path.parents[4]
    state, _ = recorded(release / "bundles" / path.parents[2].name)
    now = {**manifest.document(state, was["created"], was["target_gpus"], was["kept"]), "collection": was["collection"]}
    assert frozen.lost(was, now) == []
    tags = {tag["Key"]: tag["Value"] for tag in frozen.load(release / "tags.json")}
    assert frozen.lost(tags, manifest.tags(now)) == []

    def package(component):
        url = PackageURL.from_string(component["purl"])
        given = url.qualifiers
        return Installed(url.type, url.name, component["version"], given["arch"], given.get("upstream", ""))

    bill = frozen.load(path.with_name("sbom.cdx.json"))
    installed = [package(component) for component in bill["components"] if component["type"] == "library"]
    del bill["serialNumber"]  # a digest, which any added key changes
    assert frozen.lost(bill, manifest.sbom_document(now, installed)) == []


def dcgm_record(host):
    found = probes.everything(host).dcgm
    return {"exporter": found.exporter_managed, "complete": found.managed and not found.unfinished}


def mig_wish(host):
    return {"layout": [asdict(entry) for entry in parse_layout("", read_stored(host, "mig")["layout"])]}


# Each file under /etc/gpunode and /var/lib/gpunode -> what the code that uses it makes of it.
READERS = {
    "etc/gpunode/node.json": lambda host: {"driver_root": probes.everything(host).driver.root.rstrip("/")},
    "etc/gpunode/settings.json": lambda host: {"per_gpu": settings_config.rules(read_stored(host, "settings"))},
    "etc/gpunode/mig.json": mig_wish,
    "etc/gpunode/mps.json": lambda host: asdict(mps_config.restored(read_stored(host, "mps"))),
    "etc/gpunode/gres.json": lambda host: asdict(gres_config.read_config(read_stored(host, "gres"))),
    "etc/gpunode/dcgm.json": lambda host: probes.everything(host).stored_config("dcgm"),
    "etc/gpunode/manifest.json": lambda host: asdict(probes.everything(host).manifest),
    "var/lib/gpunode/driver.json": lambda host: asdict(probes.everything(host).platform.record),
    "var/lib/gpunode/upgrade.json": lambda host: asdict(journal.read(host)),
    "var/lib/gpunode/settings.json": lambda host: asdict(probes.everything(host).tuned),
    "var/lib/gpunode/dcgm.json": dcgm_record,
}
# Keys that are written for people and other programs.
NOT_READ = {"manifest.json": ("collection", "system", "target_gpus")}
TESTED_APART = ("sbom.cdx.json", "toolkit.json")
STORED = [path for path in frozen.every("nodes/*/**/gpunode/*.json") if path.name not in TESTED_APART]


@pytest.mark.parametrize("path", STORED, ids=frozen.title)
def test_a_nodes_file_opens_with_every_value(path):
    root = next(folder for folder in path.parents if folder.parent.name == "nodes")
    unread = ("schema", *NOT_READ.get(path.name, ()))
    saved = {key: value for key, value in frozen.load(path).items() if key not in unread}
    assert frozen.lost(saved, READERS[str(path.relative_to(root))](Tree(root))) == []


@each("nodes/*/var/lib/gpunode/toolkit.json")
def test_the_toolkit_is_still_known_as_ours(path):
    assert probes.everything(Tree(path.parents[3])).toolkit.managed


@each("nodes/*/var/lib/gpunode/engines/*.json")
def test_an_engines_record_still_undoes_each_change(path):
    changes = frozen.load(path)["changes"]
    (file,) = {change["file"] for change in changes}
    form = json if file.endswith(".json") else tomlkit
    settings = {} if form is json else {"version": 2}

    def table(document, change):
        for key in change["key"][:-1]:
            document = document.setdefault(key, {})
        return document

    for change in changes:
        table(settings, change)[change["key"][-1]] = change["after"]
    files = {file: form.dumps(settings), ENGINE_RECORD.format(name=path.stem): path.read_text()}
    undone = form.loads(configured(engine(path.stem, "1.7.0"), files, present=False)[file])
    assert [table(undone, change).get(change["key"][-1]) for change in changes] == [c["before"] for c in changes]
