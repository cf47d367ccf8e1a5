"""Reading the kernel log, from the ring buffer and from the journal."""

from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.host import Result
from plugins.module_utils.system.kernels.probe import kernel_log
from tests.unit.health.machine import BOOT, stamped, xid

DENIED = Result(1, err="dmesg: read kernel buffer failed: Operation not permitted")


def journal(text):
    return text.replace("] ", "] node1 kernel: ")


def seen(log):
    return [(each.code, each.count) for each in log.events]


def test_a_whole_ring_buffer_spares_the_journal(live):
    live.answer("dmesg", BOOT + stamped(xid(13), xid(31), xid(13)))
    assert seen(kernel_log.probe(live)) == [(31, 1), (13, 2)]
    assert len(live.calls) == 1


def test_the_journal_supplies_what_the_ring_buffer_has_lost_and_nothing_counts_twice(live):
    live.answer("dmesg", stamped(xid(13), start=101))
    live.answer("journalctl", journal(BOOT + stamped(xid(48), xid(13))))
    log = kernel_log.probe(live)
    assert (seen(log), log.whole) == ([(48, 1), (13, 1)], True)


def test_a_user_who_may_read_the_journal_needs_no_dmesg(live):
    live.answer("dmesg", DENIED)
    live.answer("journalctl", journal(stamped(xid(48))))
    log = kernel_log.probe(live)
    assert (seen(log), log.unread, log.whole) == ([(48, 1)], "", False)


def test_an_empty_journal_is_not_a_clean_log(live):
    live.answer("dmesg", DENIED)
    live.answer("journalctl", "-- No entries --\n")
    assert "Operation not permitted" in kernel_log.probe(live).unread


def test_the_later_lines_of_a_message_have_its_time_and_its_gpu(live):
    first = "[ 7.500000][ T1194] NVRM: The NVIDIA GPU 0008:A1:00.0\n"
    live.answer("dmesg", f"{BOOT}{first}            NVRM: fallen off the bus and is \x1b[2Jnot responding\n")
    event, sentence = kernel_log.probe(live).events
    assert (event.kind, event.address, event.seconds) == ("fell", "0008:a1:00.0", 7.5)
    assert event.text.isprintable()
    assert sentence.text.startswith("NVRM: The NVIDIA GPU 0008:A1:00.0 fallen off the bus")
    assert sentence.text.isprintable()


def test_a_flood_is_bounded_and_hides_nothing_of_another_kind(live):
    live.answer("dmesg", BOOT + stamped(xid(79), *[xid(13, "x" * 1000)] * 500, *map(xid, range(1000, 4000))))
    events = kernel_log.probe(live).events
    assert (len(events), events[0].code, len(events[1].text)) == (kernel_log.MAX_EVENTS, 79, kernel_log.MAX_LINE)


@given(st.lists(st.tuples(st.sampled_from(["", "NVRM: ", "NVRM: Xid (PCI:", "NVRM: Xid (): ", "nvidia "]), st.text())))
def test_no_text_breaks_the_parser(lines):
    found = kernel_log.events((None, start + rest) for start, rest in lines)
    assert sum(each.count for each in found) <= len(lines)
