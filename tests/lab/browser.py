"""Headless Chromium, driven over its DevTools pipe: no driver, no port and no network."""

import base64
import contextlib
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile

from .shell import LabError

PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
)
PATIENCE = 120


class Page:
    def __init__(self, commands, answers):
        self._commands, self._answers = commands, answers
        self._numbers, self._unread, self._session, self._events = itertools.count(1), b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")
        self.call("Network.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            piece = select.select([self._answers], [], [], PATIENCE)[0] and self._answers.read1()
            if not piece:
                raise LabError("Chromium does not answer.")
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(message))
        return self._events[-1]

    def call(self, method, **parameters):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": parameters, **self._session}
        self._commands.write(json.dumps(message).encode() + b"\0")
        self._commands.flush()
        answer = next(each for each in iter(self._receive, None) if each.get("id") == number)
        if "error" in answer or "exceptionDetails" in answer["result"]:
            raise LabError(f"{method} failed: {answer}")
        return answer["result"]

    def _seen(self, event):
        return [each["params"] for each in self._events if each.get("method") == event]

    @property
    def requests(self):
        """What the page asked for, with itself."""
        return [each["request"]["url"] for each in self._seen("Network.requestWillBeSent")]

    def open(self, path, width=1280, height=800, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._receive()

    def ask(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def each(self, selector, expression="e.innerText"):
        return self.ask(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


@contextlib.contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        raise LabError("Chromium is not installed: run `make lab-tools`.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        argv = [program, *FLAGS, *([] if os.geteuid() else ["--no-sandbox"]), f"--user-data-dir={profile}"]
        # It reads commands from descriptor 3 and answers on 4.
        shell = ["sh", "-c", 'exec "$@" --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null', "sh"]
        with subprocess.Popen(
            [*shell, *argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        ) as child:
            try:
                yield Page(child.stdin, child.stdout)
            finally:
                os.killpg(child.pid, signal.SIGKILL)
