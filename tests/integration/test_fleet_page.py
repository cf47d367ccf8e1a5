"""The fleet's page in Chromium."""

import copy

import pytest

from plugins.plugin_utils.drift.difference import Difference, as_result
from plugins.plugin_utils.fleet import page, report
from tests.unit import fleets
from tests.unit.builders import changed

pytestmark = pytest.mark.quick

ROWS = ".grid tbody tr"
TEXT = "<b id=x>&amp;</b> \"quoted\" 'too' {{ 6 * 7 }} {% raw %} </style> `<i>`"


@pytest.fixture
def show(tab, tmp_path):
    def open_report(fleet, **window):
        path = tmp_path / "doctor.html"
        path.write_text(page.render(report.build(fleet, fleets.CREATED)))
        tab.open(path, **window)
        assert tab.requests == [path.as_uri()]
        return tab

    return open_report


def grid(tab):
    """Host -> area -> the sign in its cell."""
    areas = tab.each(".grid:first-of-type .area", "e.textContent")
    rows = tab.each(ROWS, "[e.cells[0].firstChild.data.trim(), ...[...e.cells].slice(1).map(c => c.textContent)]")
    return {name: dict(zip(areas[: len(set(areas))], cells, strict=False)) for name, *cells in rows}


def in_view(tab, selector):
    return tab.each(
        selector, "e.checkVisibility() && (r => r.top >= 0 && r.bottom <= innerHeight)(e.getBoundingClientRect())"
    )


def test_three_hosts_fit_one_screen_and_need_no_colour(show):
    tab = show(fleets.three(), height=1000)
    assert tab.each("h1 span:last-child") == ["1 of 3 hosts failing, 1 not examined"]
    assert in_view(tab, f"{ROWS}, .card") == [True] * 7
    cells = grid(tab)
    assert list(cells) == ["gpu2", "gpu3", "gpu1"]
    assert [cells["gpu2"][area] for area in ("driver", "health", "toolkit")] == ["✕", "↳", "✓"]
    assert "Unreachable" in cells["gpu3"]["health"]
    signs = tab.each(".legend .mark")
    assert len(set(signs)) == len(signs) == 5
    assert "No route to host" in tab.each("#unreachable")[0]


def test_of_500_hosts_the_first_screen_has_the_causes_and_the_odd_ones(show):
    tab = show(fleets.many(500))
    assert tab.each("#causes .title")[:2] == ["driver.version_mismatch", "health.gpu_missing"]
    assert tab.each("#causes .fail > .brief") == ["gpu[101-116,340]", "gpu077"]
    assert tab.each("#odd .brief:has(.odd)") == [
        f"≠ {fleets.OLD_DRIVER} on gpu[101-116,340]",
        "≠ 6.12.41-amd64 on gpu[030-032]",
        "≠ 7 on gpu204",
    ]
    assert set(in_view(tab, "#causes .card.fail, #odd .odd")) == {True}
    assert len(grid(tab)) == 500
    assert tab.each(ROWS, "e.checkVisibility()").count(True) == 31
    tab.ask("document.querySelector('#quiet summary').click(); scrollTo(0, document.body.scrollHeight)")
    assert all(tab.each(ROWS, "e.checkVisibility()"))
    assert set(in_view(tab, "#quiet thead th")) == {True}


def test_the_gpu_at_fault_and_an_odd_limit_are_in_view(show):
    usual = fleets.tuned([700.0])
    lost = changed(usual, smi={"gpus": usual.smi.gpus[:7]})
    tab = show({f"n{at}": fleets.result(each) for at, each in enumerate((usual, lost, fleets.tuned([500.0])))})
    assert tab.each(".gpus") == [f"GPU {usual.gpus[7].address} on n1"]
    assert tab.each("#odd .brief") == ["≠ 500 W on n2"]
    assert tab.each("tbody th:has(.odd)") == ["n2 ≠ Power limit"]
    assert in_view(tab, ".gpus, #odd .odd, tbody .odd") == [True] * 3


def test_a_cell_leads_to_the_evidence_of_that_host(show):
    fleet = fleets.many(500)
    fleet["gpu340"] = copy.deepcopy(fleet["gpu340"])
    fleet["gpu340"]["findings"][0].update(evidence=["only here"], fix="Another fix.")
    tab = show(fleet)
    assert "only here" not in tab.ask("document.body.innerText")
    tab.each(ROWS, "e.cells[0].textContent.startsWith('gpu340') && e.querySelector('a.effect').click()")
    (case,) = tab.each(":target")
    assert all(words in case for words in ("gpu340", "only here", "health.smi_failed", "Another fix."))
    assert in_view(tab, ":target") == [True]
    assert all(tab.each("a", "!!document.getElementById(e.hash.slice(1))"))


@pytest.mark.parametrize("width", [320, 700, 1024])
def test_a_narrow_window_never_scrolls_sideways_and_long_names_bury_nothing(show, width):
    broken = fleets.result(fleets.MISMATCH)
    broken["findings"][0]["fix"] = "/a/long/path" * 30
    unlike = {f"ip-10-{number}-0-1.eu-central-1.compute.internal": broken for number in range(60)}
    tab = show({**fleets.three(), **unlike}, width=width)
    tab.each("details", "e.open = true")
    assert tab.ask("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert max(tab.each(".brief", "e.offsetHeight")) < 100


def test_a_long_list_of_hosts_wraps_between_their_numbers(show):
    tab = show(dict.fromkeys((f"gpu{number:04}" for number in range(0, 400, 2)), fleets.result(fleets.MISMATCH)))
    lines_of_each_number = """[...e.childNodes].flatMap(text => [...text.textContent.matchAll(/[0-9]+/g)].map(found => {
        const range = new Range();
        range.setStart(text, found.index);
        range.setEnd(text, found.index + 4);
        return range.getClientRects().length;
    }))"""
    assert tab.each("#causes .hosts", lines_of_each_number) == [[1] * 200]


def test_text_from_a_node_stays_text(show):
    def fleet(words):
        broken = fleets.result(fleets.MISMATCH)
        broken["node"].update(driver=words, kernel=words, gpu_model=words)
        cause, effect = broken["findings"][:2]
        cause.update(summary=words, evidence=[words], fix=words)
        effect.update(id=f"{words}.effect", summary=words)
        return {words: broken, "b": fleets.result(fleets.H100), "c": {"failed": True, "msg": words}}

    shape = "e.tagName + e.getAttributeNames()"
    plain = show(fleet("a `word`")).each("*", shape)
    tab = show(fleet(TEXT))
    assert tab.each("*", shape) == plain
    assert tab.each(".evidence", "e.textContent") == [TEXT, TEXT]
    assert tab.each(".fix", "e.textContent") == [f"Fix: {TEXT.replace('`', '')}"]


def test_drift_has_its_own_section_and_its_words_stay_text(tab, tmp_path):
    def show(words):
        found = as_result("differs", [Difference(words, words, words)], words)
        compared = {"gpu000": {"drift": found}, "gpu001": {"drift": found}, "gpu002": {"drift": as_result("none")}}
        (tmp_path / "doctor.html").write_text(page.render(report.build(fleets.many(40), fleets.CREATED, compared)))
        tab.open(tmp_path / "doctor.html", width=320)
        return tab.each("*", "e.tagName + e.getAttributeNames()")

    assert show("words") == show(TEXT)
    assert tab.each("#drift .evidence", "e.textContent") == [f"{TEXT}: has {TEXT}; declared {TEXT}", TEXT]
    assert tab.each("#drift .drift .hosts") == ["gpu000, gpu001"]
    assert tab.each("tbody a[href='#drift']", "e.checkVisibility()") == [True, True]
    show("/a/long/path" * 30)
    assert tab.ask("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
