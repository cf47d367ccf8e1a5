"""python -m tests.spec_pages: writes docs/reference/ from the argument specs and the modules' documentation."""

import html
import json
import re
import shutil

from plugins.module_utils.catalog import kept
from tests import specs
from tests.reference import DOCS, table

FOLDER = DOCS / "reference"
MARK = "<!-- `make docs` writes this page from {}. -->\n"
KEPT = (
    'A default marked "kept" is a new node\'s. '
    "Later, [leaving the variable out](../../roles.md#a-variable-that-is-left-out) keeps what an earlier run was told."
)
MARKUP = re.compile(r"\b([CEMOV]|RV)\(([^)]*)\)")


def markdown(text):
    """Ansible's markup, in a text or a list of sentences."""

    def marked(kind, word):
        module = word.rpartition(".")[2]
        return (
            f"[`{word}`](../modules/{module}.md)" if kind == "M" and module in specs.public_modules() else f"`{word}`"
        )

    parts = MARKUP.split(text if isinstance(text, str) else " ".join(text))
    plain = [html.escape(each, quote=False) for each in parts[::3]]
    return plain[0] + "".join(
        marked(kind, word) + rest for kind, word, rest in zip(parts[1::3], parts[2::3], plain[1:])
    )


def flattened(entries, prefix=""):
    for name, entry in entries.items():
        yield prefix + name, entry
        for nested in ("options", "suboptions", "contains"):
            yield from flattened(entry.get(nested, {}), f"{prefix}{name}.")


def kind(entry):
    named = {"raw": "any"}.get(entry["type"], entry["type"])
    return f"{named} of {entry['elements']}" if "elements" in entry else named


def literal(value):
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


def options(noun, entries, source, kept_names=()):
    """In the order of their source file, since ansible-doc sorts them. Those of shared fragments come last."""
    text = (DOCS.parent / source).read_text()
    ordered = sorted(entries.items(), key=lambda item: len(text.partition(f" {item[0]}:\n")[0]))

    def row(name, entry):
        default = literal(entry["default"]) if "default" in entry else "required" * entry.get("required", False)
        if name in kept_names:
            default += ", kept"
        choices = f" One of {', '.join(map(literal, entry['choices']))}." if "choices" in entry else ""
        return f"`{name}`", kind(entry), default, markdown(entry["description"]) + choices

    return table((noun, "Type", "Default", "Meaning"), [row(*each) for each in flattened(dict(ordered))])


def page(source, *blocks):
    return MARK.format(source) + "\n".join(block.strip("\n") + "\n" for block in blocks if block)


def role(name, spec):
    readme = (DOCS.parent / "roles" / name / "README.md").read_text()
    guides = dict.fromkeys(re.findall(r"\(\.\./\.\./docs/([\w-]+\.md)", readme))
    shared = "The [shared variables](gpunode_common.md) apply too. " * (name != "gpunode_common")
    source = f"roles/{name}/meta/argument_specs.yml"
    return page(
        source,
        f"# The role {specs.COLLECTION}.{name}",
        f"{spec['short_description']}. {markdown(spec.get('description', ''))}".strip(),
        f"{shared}See {' and '.join(f'[{guide}](../../{guide})' for guide in guides)}.",
        KEPT if kept.variables(name) else "",
        options("Variable", spec["options"], source, kept.variables(name)),
    )


def module(name, found):
    doc, source = found["doc"], f"plugins/modules/{name}.py"
    notes = [
        *(f"Needs {markdown(each)}." for each in doc.get("requirements", [])),
        *map(markdown, doc.get("notes", [])),
        *(f"`{mode}`: {markdown(each['description'])}" for mode, each in sorted(doc["attributes"].items())),
    ]
    returned = [
        (f"`{key}`", kind(each), markdown(each.get("returned", "")), markdown(each["description"]))
        for key, each in flattened(found["return"])
    ]
    return page(
        source,
        f"# The module {specs.COLLECTION}.{name}",
        f"{doc['short_description']}.",
        markdown(doc["description"]),
        "\n".join(f"- {each}" for each in notes),
        "## Options",
        options("Option", doc["options"], source),
        "## Examples",
        f"```yaml\n{found['examples'].strip()}\n```",
        "## Return values",
        table(("Key", "Type", "Returned", "Meaning"), returned),
    )


def index():
    def listed(noun, described):
        rows = [(f"[`{name}`]({noun.lower()}s/{name}.md)", each["short_description"]) for name, each in described]
        return table((noun, "Job"), rows)

    return page(
        "the argument specs and the modules",
        "# Reference",
        f"`ansible-doc -t role {specs.COLLECTION}.NAME` and `ansible-doc {specs.COLLECTION}.NAME` show the same.",
        "## Roles",
        listed("Role", specs.roles().items()),
        "## Modules",
        listed("Module", ((name, each["doc"]) for name, each in specs.public_modules().items())),
    )


def pages():
    return {
        FOLDER / "README.md": index(),
        **{FOLDER / f"roles/{name}.md": role(name, spec) for name, spec in specs.roles().items()},
        **{FOLDER / f"modules/{name}.md": module(name, found) for name, found in specs.public_modules().items()},
    }


if __name__ == "__main__":
    written = pages()
    shutil.rmtree(FOLDER, ignore_errors=True)
    for path, text in written.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
