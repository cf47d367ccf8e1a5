"""Whatever the file holds and however it is laid out, a merge loses nothing, is idempotent, and can be undone."""

import json

from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.errors import NodeError
from plugins.plugin_utils import toml_text
from tests.unit.toolkit.files import CRI_2, MAIN, configured, cri, engine, planned, toml

SCALARS = (
    st.booleans() | st.integers(-9, 9) | st.text('ab #"é\\\n', max_size=4) | st.lists(st.integers(0, 3), max_size=2)
)
OTHERS = st.recursive(SCALARS, lambda inner: st.dictionaries(st.sampled_from(["a", "b", "c.d"]), inner), max_leaves=4)
OPTIONS = st.fixed_dictionaries({"default_runtime": st.booleans(), "cdi": st.booleans()})


def some(**entries):
    return st.fixed_dictionaries({}, optional={"other": OTHERS, **entries}).filter(bool)


RUNC = some(runtime_type=st.just("io.containerd.runc.v2"), options=some(SystemdCgroup=st.booleans()))
CRI = some(
    cni=some(),
    enable_cdi=st.booleans(),
    containerd=some(default_runtime_name=st.sampled_from(["runc", "kata"]), runtimes=some(runc=RUNC, kata=some())),
)
CONTAINERD = some(plugins=some(**{CRI_2: CRI})).map(lambda config: {"version": 2, **config})
CRIO = some(crio=some(runtime=some(default_runtime=st.just("crun"), runtimes=some(crun=some()))))


def inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {inline(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


@st.composite
def laid_out(draw, configs):
    """TOML with each table under a header, in dotted keys or inline, in any order, and a comment on each line."""
    sections = []

    def lines(table, header, dotted):
        for key, value in table.items():
            name = (*dotted, json.dumps(key))
            style = draw(st.sampled_from("hhhdi")) if isinstance(value, dict) and value else "i"
            if style == "h" and not dotted:
                body = list(lines(value, (*header, *name), ()))
                if body or draw(st.booleans()):
                    sections.append([f"[{'.'.join((*header, *name))}]", *body])
            elif style == "i":
                yield f"{'.'.join(name)} = {inline(value)}"
            else:
                yield from lines(value, header, name)

    top = list(lines(draw(configs), (), ()))
    ordered = draw(st.permutations(sections)) if draw(st.booleans()) else sections[::-1]
    rows = [*top, *(line for section in ordered for line in section)]
    return "".join(f"# above {index}.\n{row} # beside {index}.\n" for index, row in enumerate(rows))


def leaves(config, key=()):
    for name, value in config.items():
        yield from leaves(value, (*key, name)) if isinstance(value, dict) else [((*key, name), repr(value))]


def comments(text):
    return {line[line.rindex("# ") :] for line in text.splitlines() if line.endswith(".")}


def check(found, path, text, options, parse, may_change):
    after = configured(found, {path: text}, **options)
    lost = set(leaves(parse(text))) - set(leaves(parse(after[path])))
    assert {key[-1] for key, _ in lost} <= may_change
    assert comments(text) <= comments(after[path])
    assert planned(found, after, **options).files == {}
    undone = configured(found, after, present=False)
    assert list(undone) == [path]
    # runc stays beside any other runtime, which would otherwise displace it.
    differing = set(leaves(parse(undone[path]))) ^ set(leaves(parse(text)))
    assert {key[-2:] for key, _ in differing} <= {("runc", "runtime_type")}
    assert comments(text) <= comments(undone[path])
    return after


@given(laid_out(CONTAINERD), st.sampled_from(["1.7.24", "2.1.9"]), OPTIONS)
def test_containerd(text, version, options):
    after = check(engine("containerd", version), MAIN, text, options, toml, {"default_runtime_name", "enable_cdi"})
    assert "nvidia" in cri(after[MAIN])["containerd"]["runtimes"]


@given(laid_out(CRIO), st.sampled_from(["10-site.conf", "99-nvidia.toml", "zz.conf"]), OPTIONS)
def test_crio(text, name, options):
    check(engine("crio"), f"/etc/crio/crio.conf.d/{name}", text, options, toml, {"default_runtime"})


@given(some(runtimes=some(), features=some(cdi=st.booleans()), **{"default-runtime": st.just("kata")}), OPTIONS)
def test_docker(config, options):
    path = "/etc/docker/daemon.json"
    check(engine("docker", "26.1.5"), path, json.dumps(config), options, json.loads, {"default-runtime"})


@given(st.binary() | st.text("[]{}=.,\"'#\n\r\\ a1").map(str.encode))
def test_toml_is_read_or_refused_by_name(data):
    try:
        assert isinstance(toml_text.parse(MAIN, data), dict)
    except NodeError as refusal:
        assert str(refusal).startswith(MAIN)
