"""Headless Chromium, driven over its DevTools pipe. It can reach only loopback."""

import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from itertools import count

from tests.servers.base import need

_WAIT_S = 60


class Browser:
    def __init__(self):
        program = need(shutil.which("chromium"), "chromium")
        self.folder = tempfile.mkdtemp(prefix="apel-browser-")
        # It reads descriptor 3 and writes 4.
        self.process = subprocess.Popen(
            [
                "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program,
                "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                "--remote-debugging-pipe", "--disable-background-networking", "--no-proxy-server",
                "--disable-component-update",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--hide-scrollbars", f"--user-data-dir={self.folder}",
            ],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            bufsize=0, process_group=0,
        )  # fmt: skip
        self.ids, self.unread, self.events, self.session = count(1), b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Network", "Log":
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], _WAIT_S)[0], "Chromium is silent"
            block = self.process.stdout.read(2**20)
            assert block, "Chromium has gone"
            self.unread += block
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        self.events += [message] if "method" in message else []
        return message

    def call(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (answer := self.receive()).get("id") != request["id"]:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, method):
        return [each["params"] for each in self.events if each["method"] == method]

    def open(self, address, width=1200):
        """A file's path or a URL."""
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=address if isinstance(address, str) else address.as_uri())
        self.wait_for_page()

    def click(self, selector):
        """With the mouse, on the first that is shown, and wait for the page that it leads to."""
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        box = self.evaluate(
            f"(node => (node.scrollIntoView({{block: 'center', inline: 'center'}}),"
            f" node.getClientRects()[0].toJSON()))({nodes}.find(node => node.checkVisibility()))"
        )
        self.events.clear()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for type in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=type, x=x, y=y, button="left", clickCount=1)
        self.wait_for_page()

    def press(self, key):
        """Tab or Enter."""
        code, text = {"Tab": (9, ""), "Enter": (13, "\r")}[key]
        for type in "keyDown", "keyUp":
            self.call(
                "Input.dispatchKeyEvent", type=type, key=key, windowsVirtualKeyCode=code, text=text
            )

    def wait_for_page(self):
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map(node => node.textContent.trim())")

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate(timeout=_WAIT_S)
        shutil.rmtree(self.folder, ignore_errors=True)
