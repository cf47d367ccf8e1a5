"""What the kernel has said of NVIDIA's devices and modules since the boot, with the errors that its log has lost."""

from __future__ import annotations

import contextlib
import json
import re
from collections import deque
from dataclasses import asdict, replace
from itertools import chain
from operator import attrgetter
from typing import Iterable, Iterator, Optional, Sequence, Tuple

from ....base.host import Host
from ....base.log_lines import error_line
from ....base.patterns import lazy
from ....base.stored import Restorer
from ....base.text import number
from ....concerns.health.state import Event, KernelLog
from ...gpus.catalog.xids import SWITCH_SHUTS_DOWN
from ...gpus.state import sysfs_address

TIMEOUT = 10
MAX_JOURNAL_LINES = 100_000
MAX_LINE, MAX_EVENTS = 400, 2000
DMESG = ("dmesg",)
THIS_BOOT = ("journalctl", "-k", "-b", "-q", "--no-pager", "-o", "short-monotonic")
JOURNAL = (*THIS_BOOT, "-n", str(MAX_JOURNAL_LINES))
ADAPTER_WORDS = ("health compromised", "Health issue", "Fatal error", "Cable error", "insufficient power")
WORDS = ("NVRM", "nvidia", "nv_peer_mem", "gdrdrv", "Loading of", "Lockdown", "relocation target", *ADAPTER_WORDS)
FIRST_WORDS = "Linux version"
SEARCH = (*THIS_BOOT, f"--grep={'|'.join((*WORDS, FIRST_WORDS))}")
PIECE = 1 << 20

# dmesg's prefix, or the journal's. The later lines of a message have none.
PREFIX = lazy(r"\[ *([0-9]{1,12}\.[0-9]{1,9})\](?:\[ *[TC][0-9]+\])? (?:\S+ kernel: )?")
ADDRESS = lazy(r"\b([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2})\b", re.IGNORECASE)
OF_THE_DRIVER = lazy("|".join(WORDS))
UNPRINTABLE = lazy(r"[^ -~]")
KINDS = {
    kind: lazy(pattern)
    for kind, pattern in {
        "xid": r"NVRM: Xid \([^)]*\): ([0-9]{1,6}),",
        # Not the lines of raw data that follow an error.
        "sxid": r"nvidia-nvswitch[0-9]*: SXid \([^)]*\): ([0-9]{1,6}), (?!Severity |Data \{|SOE HALT data)",
        "loaded": r"NVRM: loading NVIDIA",
        "fell": r"NVRM: .*fallen off the bus",
        "init": r"NVRM: .*RmInitAdapter failed",
        "power": r"NVRM: .*not have the necessary power cables",
        "bar": r"NVRM: BAR[0-9] is 0M @",
        "needs_open": r"NVRM: .*requires use of the NVIDIA open kernel modules",
        "needs_proprietary": r"NVRM: .*does not include the required GPU",
        "firmware": r"nvidia \S+ .*nvidia/[0-9.]+/gsp\S* failed with error",
        "fabric_out_of_sync": r"NVRM: .*NV_ERR_FABRIC_STATE_OUT_OF_SYNC",
        "mismatch": r"NVRM: API mismatch",
        "key": r"Loading of (?:unsigned module|module with .*) is rejected|Lockdown: .*unsigned module loading",
        "symbol": r"nvidia(?:[-_]uvm)?: Unknown symbol",
        "other_kernel": r"nvidia(?:[-_]uvm)?: (?:version magic|disagrees about version of symbol)",
        "peer_symbol": r"nvidia[-_]peermem: (?:Unknown|disagrees about version of) symbol",
        "old_peer_symbol": r"nv_peer_mem: (?:Unknown|disagrees about version of) symbol",
        "gdrdrv_symbol": r"gdrdrv: (?:Unknown|disagrees about version of) symbol",
        "peer_context": r"nvidia-peermem \S+ ERROR detected invalid context",
        "dmabuf_attach": r"NVRM: dma-buf attach failed",
        "adapter_health": r"mlx5_core .*(?:health compromised|Fatal error [0-9]+ det|Health issue .*severity\([0-3]\))",
        "adapter_cable": r"mlx5_core .*Port module event\[error\]",
        "adapter_power": r"mlx5_core .*Detected insufficient power",
        "relocation": r"module: x86/modules: (?:Skipping i|I)nvalid relocation target",
        "option": r"nvidia(?:[-_]uvm)?: `.*' (?:invalid|too large) for parameter",
    }.items()
}
# These name their GPU a line or two earlier.
CONTINUED = ("fell", "needs_open", "needs_proprietary")
# The first message of nvidia.ko, and those of the kernel's and the other modules' about one of NVIDIA's.
LOAD_STARTS = "Nvlink Core is being initialized"
ABOUT_A_MODULE = lazy(r"nvidia[\w-]*(?: \S+)?: |.*\bmodule \[?nvidia")
HARMLESS = lazy(r"taint|unknown parameter|module verification failed")
REFUSALS = ("key", "symbol", "other_kernel", "relocation", "option", "refusal")
AT_WORK = ("xid", "sxid", "mismatch", "init", "peer_context", "dmabuf_attach")
MAX_REASON_LINES, MAX_SEARCHED = 8, 200

Line = Tuple[Optional[float], str]
# The errors are kept under /run, since a reboot ends what they tell of.
REMEMBERED = "/run/gpunode/gpu-errors.json"
REMEMBERED_KINDS = ("xid", "sxid", "fell", "fabric_out_of_sync")


def _stamp(line: str) -> float | None:
    found = PREFIX.match(line)
    return float(found[1]) if found else None


def _lines_with_words(text: str) -> Iterator[str]:
    """The lines that may concern the driver. A piece at a time, so that a flood of other lines costs little."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + PIECE) + 1 or len(text)
        piece, start = text[start:end], end
        if any(word in piece for word in WORDS):
            yield from filter(OF_THE_DRIVER.search, piece.splitlines())


def _relevant(text: str) -> Iterator[Line]:
    seconds = None
    for line in _lines_with_words(text):
        prefix = PREFIX.match(line)
        seconds = float(prefix[1]) if prefix else seconds
        yield seconds, line[prefix.end() if prefix else 0 :].strip()[:MAX_LINE]


def _address(message: str) -> str:
    """The PCI address in a message, as sysfs spells it. An Xid leaves the function out."""
    found = ADDRESS.search(message)
    return sysfs_address(found[1], f"{found[2]}.0") if found else ""


def _is_fatal(kind: str, message: str) -> bool:
    return " Fatal" in message or (kind == "sxid" and SWITCH_SHUTS_DOWN in message)


def events(lines: Iterable[Line]) -> tuple[Event, ...]:
    found: dict[tuple[str, str, int, bool], Event] = {}
    last_named = ""
    for order, (seconds, message) in enumerate(lines):
        address = _address(message)
        last_named = address or last_named
        # From the start of the line: a program's name or a path, quoted by the kernel, must not pass for a message.
        kind, match = next(((kind, hit) for kind, each in KINDS.items() if (hit := each.match(message))), ("", None))
        if not match:
            continue
        address = last_named if kind in CONTINUED else address
        code, fatal = int(match[1]) if match.groups() else 0, _is_fatal(kind, message)
        key = (kind, address, code, fatal)
        if key in found or len(found) < MAX_EVENTS:
            count = found[key].count + 1 if key in found else 1
            found[key] = Event(kind, UNPRINTABLE.sub("?", message), address, code, fatal, count, order, seconds)
    return tuple(sorted(found.values(), key=lambda event: event.order))


def _keeping(lines: Iterable[Line], last: deque[Line]) -> Iterator[Line]:
    for line in lines:
        last.append(line)
        yield line


def _last_refusal(lines: Sequence[Line], order: int, is_loaded: bool) -> tuple[Event, ...]:
    """Why the last try to load a module failed, whether or not a kind of event knows the message."""
    said: list[str] = []
    was_loaded = False
    for __, message in reversed(lines):
        was_loaded = bool(KINDS["loaded"].match(message))
        if was_loaded or (LOAD_STARTS in message and said):
            break
        if not HARMLESS.search(message) and not any(KINDS[kind].match(message) for kind in AT_WORK):
            said.insert(0, message)
    # The driver's reason is a sentence over several lines, and the kernel's is one line.
    sentence = [each[len("NVRM:") :].strip() for each in said if each.startswith("NVRM:")]
    others = "\n".join(filter(ABOUT_A_MODULE.match, said))
    if sentence and not is_loaded and not was_loaded:
        text = f"NVRM: {' '.join(sentence[:MAX_REASON_LINES])}"
    else:
        text = error_line(others) or next((each for each in said if each.startswith("module: nvidia")), "")
    return (Event("refusal", UNPRINTABLE.sub("?", text), order=order, seconds=lines[-1][0]),) if text else ()


def _from_boot(text: str) -> bool:
    return _stamp(text) == 0 or FIRST_WORDS in text[:4096]


def _journal(host: Host) -> str:
    """The kernel's last lines. If there are more, journalctl searches them all, which it does only with PCRE2."""
    last = host.run(JOURNAL, TIMEOUT).out
    if _from_boot(last) or last.count("\n") < MAX_JOURNAL_LINES:
        return last
    found = host.run(SEARCH, TIMEOUT)
    return found.out if found.ok else last


def _read(host: Host) -> KernelLog:
    """Reads the ring buffer, which is quick, and the journal for the start that a busy node's buffer has lost."""
    answer = host.run(DMESG, TIMEOUT)
    ring = answer.out if answer.ok else ""
    journal = "" if _from_boot(ring) else _journal(host)
    if not ring.strip() and " kernel: " not in journal:
        why = "it is empty" if answer.ok else answer.complaint
        return KernelLog(f"The kernel log cannot be read ({why}). It usually takes root.")
    start = _stamp(ring)
    earlier = (each for each in _relevant(journal) if start is None or (each[0] or 0) < start)
    whole = _from_boot(ring) or _from_boot(journal)
    last: deque[Line] = deque(maxlen=MAX_SEARCHED)
    found = events(_keeping(chain(earlier, _relevant(ring)), last))
    found += _last_refusal(last, found[-1].order + 1 if found else 0, host.exists("/sys/module/nvidia"))
    return KernelLog("", found, whole, number(host.read("/proc/uptime")))


def probe(host: Host) -> KernelLog:
    """The log, with the errors that it has lost and that `remember` had kept."""
    log, key = _read(host), attrgetter("kind", "address", "code", "fatal")
    present = set(map(key, log.events))
    lost = [each for each in read_remembered(host) if key(each) not in present]
    return replace(log, events=(*lost, *log.events))


def _last_stamp(text: str) -> float | None:
    return next((found for line in reversed(text[-PIECE:].splitlines()) if (found := _stamp(line)) is not None), None)


def end(host: Host) -> float | None:
    """The time of the log's last line, for `since`. The log has a clock of its own, which drifts from the uptime."""
    found = _last_stamp(host.run(DMESG, TIMEOUT).out)
    return _last_stamp(host.run((*THIS_BOOT, "-n", "1"), TIMEOUT).out) if found is None else found


def since(host: Host, start: float | None) -> KernelLog:
    """What was logged after `end` gave this time. It is whole if the log still reaches back that far."""
    if start is None:
        return KernelLog("The kernel log cannot be read. It usually takes root.")
    ring = host.run(DMESG, TIMEOUT).out
    first = _stamp(ring)
    journal = "" if first is not None and first <= start else _journal(host)
    earlier = (each for each in _relevant(journal) if first is None or (each[0] or 0) < first)
    found = events(each for each in chain(earlier, _relevant(ring)) if (each[0] or 0) > start)
    return KernelLog("", found, any(each is not None and each <= start for each in (first, _stamp(journal))))


def last_refusal(host: Host) -> str:
    """The kernel's reason for the modprobe that has just failed. Empty if it gave none."""
    found = _read(host).events
    loaded = max((each.order for each in found if each.kind == "loaded"), default=-1)
    reasons = [each.text for each in found if each.kind in REFUSALS and each.order > loaded]
    return reasons[-1] if reasons else ""


def remember(host: Host) -> None:
    """Keeps the log's errors for later probes. It is for those who take a node out of service."""
    write_remembered(host, probe(host).events)


def _module_load(host: Host) -> int:
    """A number that changes when the module is loaded anew, as sysfs then makes its directory anew."""
    found = host.stat("/sys/module/nvidia")
    return found.st_ino if found else 0


def read_remembered(host: Host) -> list[Event]:
    """The kept errors of the module that is loaded now, ordered before anything that the log still has."""
    try:
        saved = json.loads(host.read(REMEMBERED))
        listed = saved["events"] if saved["module_load"] == _module_load(host) else []
        kept = [Restorer().restore(Event, each) for each in listed]
    except (ValueError, TypeError, KeyError):  # what the log has lost is then skipped, which lifts no drain either
        return []
    return [replace(event, order=index - len(kept)) for index, event in enumerate(kept)]


def write_remembered(host: Host, seen: Sequence[Event]) -> None:
    """Keeps the errors since the module was last loaded. A full /run only costs the record."""
    loaded = max((each.order for each in seen if each.kind == "loaded"), default=None)
    kept = [asdict(each) for each in seen if each.kind in REMEMBERED_KINDS and (loaded is None or each.order > loaded)]
    with contextlib.suppress(OSError):
        if kept:
            host.write(REMEMBERED, json.dumps({"module_load": _module_load(host), "events": kept}).encode())
        else:
            host.remove(REMEMBERED)
