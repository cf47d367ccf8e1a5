"""The docs agree with the code, and their links lead somewhere."""

import re

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from plugins.module_utils.checks.compat import findings as compat
from plugins.module_utils.cli import main as cli
from plugins.module_utils.cli import query
from tests import reference, spec_pages, specs
from tests.unit.builders import CHECKOUT

PAGES = sorted([*CHECKOUT.glob("*.md"), *reference.DOCS.rglob("*.md"), *CHECKOUT.glob("roles/*/README.md")])


@pytest.mark.parametrize("page", reference.PAGES)
def test_generated_pages_are_current(page):
    assert (reference.DOCS / page).read_text() == reference.current(page), "run `make docs`"


def test_the_reference_is_current():
    written = {page: page.read_text() for page in spec_pages.FOLDER.rglob("*.md")}
    assert written == spec_pages.pages(), "run `make docs`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_to_a_file_and_its_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def quoted(pattern):
    """Each match in the pages, with the first page that has it."""
    return {found: page.name for page in PAGES[::-1] for found in re.findall(pattern, page.read_text())}


def test_findings_that_are_named_exist():
    ids = {*(fault.id for fault in reference.faults()), *compat.IDS}
    named = quoted(rf"`((?:{'|'.join(map(reference.area, ids))})\.[a-z_]+)`")
    other_things = {"driver.enabled", "driver.version", "toolkit.enabled", "toolkit.env", "cdi.enabled", "mig.strategy"}
    named = {name: page for name, page in named.items() if not name.endswith((".json", ".yml", ".md", ".py"))}
    assert named
    assert {name: page for name, page in named.items() if name not in ids | other_things} == {}


def test_commands_that_are_shown_have_those_options(capsys):
    shown = quoted(r"(?m)(?:`|^\$ |^|sudo |bin/)gpunode(?:\.pyz)? ([a-z-]+)(?![\w:-])([^`|#\n]*)")
    assert shown
    for (command, rest), page in shown.items():
        with pytest.raises(SystemExit) as ended:
            cli.main([command, "--help"])
        known = re.findall(r"--[\w-]+", capsys.readouterr().out)
        assert ended.value.code == 0, f"{page}: {command}"
        assert set(re.findall(r"--[\w-]+", rest)) <= set(known), f"{page}: {command}{rest}"


def test_examples_of_variables_meet_the_specs():
    options = {name: option for role in specs.roles().values() for name, option in role["options"].items()}
    examples = quoted(r"(?s)```yaml\n((?:#[^\n]*\n)?(?:gpunode|nvidia|slurm|image)_.*?)```")
    assert examples
    for example, page in examples.items():
        assert ArgumentSpecValidator(options).validate(yaml.safe_load(example)).error_messages == [], page


def test_facts_that_are_listed_are_returned(node):
    facts = query.gpu_facts(node)["ansible_facts"]["gpunode"]
    listed = re.findall(r"(?m)^\| `(\w+)`", (reference.DOCS / "facts.md").read_text())
    assert listed
    assert set(listed) <= set(facts)
