"""Picks the line of a log that says why a program failed, whether or not any rule knows that line."""

from __future__ import annotations

import json
from typing import Iterator, NamedTuple, Sequence

from .patterns import lazy
from .redact import scrubbed

LONGEST_LINE = 600
# Beyond this, a line is cut before any pattern sees it.
LONGEST_READ = 8000
# How many other lines may stand between two errors of one failure.
MAX_GAP = 2
NOISE, EXIT, NEUTRAL, WARNING, VAGUE, ERROR, FATAL = range(7)

COLOUR = lazy(r"\x1b\[[0-9;]*[A-Za-z]")
SYSLOG_PREFIX = lazy(r"\w{3} +\d+ [\d:.]{8,15} \S+ \S+?(?:\[\d+\])?: ")
LEVELS = tuple(
    map(
        lazy,
        (
            r"""(?:^|\s)(?:level|lvl)="?(\w+)""",  # logrus, slog
            r"^([IWEF])\d{4} (?:[\d:.]+ +\d+ )?\S+\]",  # klog
            r"^(TRAC|DEBU|INFO|WARN|ERRO|FATA|PANI)\[",  # logrus on a terminal
            r"^[\d\[][\w :.,/+\]-]{8,40}?\s\[?(DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL)\b",  # zap, DCGM
        ),
    )
)
RANK_OF_LEVEL = {"f": FATAL, "p": FATAL, "c": FATAL, "e": ERROR, "w": WARNING}
UNIT = r"\S{1,255}\.(?:service|socket|target|mount|path|timer): "
ATTEMPT_ENDS = lazy(rf"{UNIT}(?:Failed with result|(Deactivated successfully|Succeeded\.))")
NO_ATTEMPT = lazy(rf"{UNIT}Start request repeated too quickly")
# A unit's ending is the cause itself, unless systemd or the program's own abort() sent the signal.
KILLED = lazy(rf"{UNIT}(?:.*killed by the OOM killer|\w+ process exited, code=\w+, status=\d+/(?:SEGV|BUS|ILL))")
TIMED_OUT = lazy(rf"{UNIT}(?:\S+ operation timed out|Watchdog timeout|\w+ process exited, code=(?:killed|dumped))")
CUT_SHORT = lazy(rf"{UNIT}(?:\S+ operation timed out|Watchdog timeout|.*code=killed, status=\d+/(?:KILL|TERM))")
EXITED = lazy(rf"{UNIT}\w+ process exited")
SYSTEMD_REMARK = lazy(
    rf"{UNIT}(?:Failed with result|Scheduled restart|Service (?:hold-off|RestartSec)|Start request repeated|Consumed "
    r"|Deactivated|Succeeded|Killing process|State '|Unit (?:process|entered)|Found left-over|Triggering OnFailure"
    r"|Can't open PID file .*yet\?|Failed to kill control group|Job \S+ failed with result|Referenced but unset)"
    r"|Failed to start (?:\S+\.service - .*|[A-Z][^:]*)\.$|(?:Start|Stopp)(?:ing .*\.\.\.|ed [^:]*\.)$|-- .* --$"
    r"|This usually indicates unclean termination|Job for \S+ failed|See \"?systemctl status"
)
# Go's and Python's stack traces, a shell's trace, the lines that gcc and make quote, and a finding's advice.
TRACE = lazy(
    r"goroutine \d+ |created by |\[signal SIG|runtime stack:|\S+\.(?:go|s):\d+(?: \+0x\w+.*)?$|[\w./*()\[\]@-]+\(.*\)$"
    r"|Traceback \(most|File \".*\", line \d|raise |During handling of|The above exception|[~^]+$|\++ |\d* ?\| "
    r"|Stack trace of|#\d+ +0x|echo >&2|Fix: "
)
# They report a failure and leave its reason to an earlier line, or they also stand in the log of a good start.
CLOSING = lazy(
    "|".join(
        (
            r"(?i)^(?:\S+ ){0,4}(?:retrying|will retry|trying again|exiting|aborting)\b[^:]*$|, retrying after \d+ sec",
            r"max retries reached|^command terminated with|^(?:\w+: )?(?:failed|error|aborted)[.!]?$",
            r"^(?:please )?(?:see|consult) .*for (?:more )?(?:details|information)\.?$|^(?:error: )?exit status \d+$",
            r"^make(?:\[\d+\])?: \*\*\* (?!No rule)|some warnings being treated as errors|bad return status for module",
            r"installation has failed|error occurred while performing the step|kernel module was not created",
            r"unable to determine if Secure Boot|see the log entries 'Kernel module load error'",  # nvidia-installer
            r"failed to initialize\. Check syslog|^Failed to (?:unlock|close|unlink) PID file",  # nvidia-persistenced
            r"no longer has permission to remove its runtime data",
            r"failed! Exit code: \d+$",  # nvidia-fabricmanager-start.sh
            r"node label to 'failed'|Assertion failure: selected configuration not currently applied",  # mig-parted
        )
    )
)
# The error of a program that only knows that its child, or each of its tries, has failed.
PASSED_ON = lazy(r'(?:exit status \d+|all orderings failed)"?$|Encountered a failure\."? stacktrace=')
# A compiler goes on after its first error, which the later ones often follow from. Our findings list causes first.
FIRST_COUNTS = lazy(r"^FAIL \w+\.\w+: |:\d+: (?:fatal )?error: |ERROR: modpost: |^\S*cc\S*: (?:fatal )?error: ")
DYING = lazy(r"panic: |fatal(?: error)?: |[\w.]+(?:Error|Exception): |what\(\): |(?:-> )?Kernel module load error")
MERE_WARNING = lazy(r"(?i)(?:\S+: ){0,2}\[?(?:w|warn|warning|note|notice|info)[:\]]")
COMPLAINT = lazy(
    r"(?i)(?<![\w/=-])(?<!no )(?<!\b0 )(?:err(?:ors?)?|fail(?:ed|s|ure)?|fatal|panic|unable|cannot|can't|could ?n[o']t"
    r"|aborted|denied|refused|rejected|invalid|unsupported|incompatible|mismatch|killed)(?![\w/-])"
    r"|^E: |not (?:permitted|found|supported|available)|no such |no space left|too many open|out of memory|timed out"
    r"|resource busy|in use\b|already running|n[o']t (?:match|exist)|no match|read-only file|unrecogni[sz]ed|No rule to"
    r"|unknown (?:option|flag|symbol)|undefined (?:symbol|reference)|segmentation fault"
    r"|\bno(?: \w+){1,3} (?:found|detected)"
)


class Line(NamedTuple):
    text: str
    rank: int
    has_level: bool = False


NOTHING = Line("", NOISE)


def plain(text: str) -> str:
    """One short line that holds no credential and cannot steer a terminal."""
    words = COLOUR.sub("", text).split()
    line = "".join(each if each.isprintable() else "?" for each in scrubbed(" ".join(words)))
    return line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE // 2]} ... {line[-LONGEST_LINE // 2 :]}"


def _from_json(line: str) -> str:
    """A JSON record in logrus's form, without its stack trace and other fields. Any other line stays as it is."""
    try:
        record = json.loads(line) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return line
    said = [str(record[key]) for key in ("msg", "message", "error", "err") if record.get(key)]
    level = record.get("level") or record.get("severity") or ("error" if "err" in record else "info")
    return f'level={level} msg="{": ".join(said)}"' if said else line


def lines_of(log: str) -> list[str]:
    """The log's lines as they may be shown. Masking comes first, since a private key spans lines."""
    read = (_from_json(line.strip())[:LONGEST_READ] for line in COLOUR.sub("", log).splitlines())
    return [plain(line) for line in scrubbed("\n".join(read)).splitlines() if line.strip()]


def ranked(text: str) -> Line:
    """A line with the rank that its level or its words give it."""
    prefix = SYSLOG_PREFIX.match(text)
    message = text[prefix.end() :] if prefix else text
    for pattern, rank in ((KILLED, FATAL), (TIMED_OUT, VAGUE), (EXITED, EXIT), (SYSTEMD_REMARK, NOISE), (TRACE, NOISE)):
        if pattern.match(message):
            return Line(text, rank)
    if message.startswith("gpunode: "):  # the error with which our own command ends
        return Line(text, FATAL)
    if CLOSING.search(message):
        return Line(text, EXIT)
    level = next(filter(None, (pattern.search(message) for pattern in LEVELS)), None)
    if PASSED_ON.search(message):
        return Line(text, VAGUE)
    if level:
        rank = RANK_OF_LEVEL.get(level[1][0].lower(), NEUTRAL)
        if rank == NEUTRAL and COMPLAINT.search(message):
            # The Operator's validator ends with logrus's Printf, which logs as info.
            rank = ERROR if 'msg="Error: ' in message else WARNING
        return Line(text, rank, True)
    if DYING.match(message):
        return Line(text, FATAL)
    if MERE_WARNING.match(message):
        return Line(text, WARNING)
    return Line(text, ERROR if COMPLAINT.search(message) else NEUTRAL)


def _last_errors(lines: Sequence[Line]) -> Iterator[Line]:
    """The errors that stand together nearest to the end, last first. The program got past any before those."""
    gap = None
    for line in reversed(lines):
        if line.rank >= ERROR:
            gap = 0
            yield line
        elif gap is None and CUT_SHORT.search(line.text):
            gap = 0
        elif gap is not None and line.rank >= NEUTRAL:
            gap += 1
            if gap > MAX_GAP:
                return


def _cause_among(errors: Sequence[Line]) -> Line:
    # A program with a logger wraps the cause into its last error. In a script, the first error leads to the others.
    fatal = [line for line in errors if line.rank == FATAL]
    if fatal or any(line.has_level for line in errors):
        return (fatal or errors)[-1]
    return next((line for line in errors if not line.text.endswith(":")), errors[0])


def _last_attempt(lines: Sequence[Line]) -> Sequence[Line]:
    """Of a unit's journal, the part from its last real start on. A start that systemd refused tells nothing."""
    start = latest = 0
    refused = ended_well = False
    for number, line in enumerate(lines):
        refused = refused or bool(NO_ATTEMPT.search(line.text))
        if ended := ATTEMPT_ENDS.search(line.text):
            latest = latest if refused else start
            start, refused, ended_well = number + 1, False, bool(ended[1])
    # After a failure, a start that is under way has not yet come to its own.
    started_anew = ended_well and any(line.rank > NOISE for line in lines[start:])
    return lines[start if started_anew else latest :]


def telling(lines: Sequence[str]) -> Line:
    """Of the lines that `lines_of` gives, the one that best says why, and how sure a sign of failure it is."""
    attempt = _last_attempt([ranked(line) for line in lines])
    first = next((line for line in attempt if line.rank > EXIT and FIRST_COUNTS.search(line.text)), None)
    errors = list(_last_errors(attempt))[::-1]
    if first or errors:
        return first or _cause_among(errors)
    if vague := next((line for line in attempt if line.rank == VAGUE), None):
        return vague
    # What follows the exit comes from ExecStopPost=.
    end = next((number + 1 for number, line in enumerate(attempt) if EXITED.search(line.text)), len(attempt))
    for part in (attempt[:end], attempt):
        best = max(reversed(part), key=lambda line: line.rank, default=NOTHING)
        if best.rank > EXIT:
            break
    return best if best.rank > NOISE else NOTHING


def error_line(log: str) -> str:
    """The log's line that best says why its program failed, masked. Empty unless that line is an error."""
    found = telling(lines_of(log))
    return found.text if found.rank >= ERROR else ""
