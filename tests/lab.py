"""A real JupyterLab, started by `diagtools lab`, in a real Chromium. Both stay on loopback."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
IS_IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"


@contextlib.contextmanager
def chromium():
    if CHROMIUM is None:
        pytest.fail("Chromium is not on PATH, nor named in CHROMIUM")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as browser:
        yield browser


@contextlib.contextmanager
def jupyterlab(home):
    """Yields a function from a notebook's name to its URL. The notebooks are in `home`/work."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port, token = free.getsockname()[1], secrets.token_hex()
    flags = [
        *("--no-browser", "--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"),
        *("--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        *["--allow-root"] * (os.geteuid() == 0),
    ]
    folders = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTERLAB_SETTINGS_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
        "IPYTHONDIR",
    )
    variables = {**os.environ, **{name: str(home / name.lower()) for name in folders}}
    notices = home / "jupyterlab_settings_dir/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    notices.parent.mkdir(parents=True)
    notices.write_text('{"fetchNews": "false"}')  # or its question lies over the page
    command = [sys.executable, "-m", "diagtools", "lab", "--folder", home / "work", *flags]
    with (home / "log").open("w") as log, subprocess.Popen(command, env=variables, stderr=log) as server:
        try:
            wait_until(lambda: server.poll() is not None or "is running at" in (home / "log").read_text())
            assert server.poll() is None, (home / "log").read_text()
            yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}&reset"
        finally:
            server.terminate()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)


def command(page, name, **arguments):
    page.evaluate(f"async () => {{ await jupyterapp.commands.execute({name!r}, {json.dumps(arguments)}) }}")


class Notebook:
    """One notebook in a browser tab, used as a person would."""

    def __init__(self, browser, url, path, height=2400):
        self.path, self._url = path, url(path.name)
        size = {"width": 1280, "height": height}
        self._context = browser.new_context(viewport=size, permissions=["clipboard-read", "clipboard-write"])
        self._context.set_default_timeout(60_000)
        self.page = self._context.new_page()
        self.panel = self.page.locator(".diagtools-panel:not(.jupyter-widgets-disconnected)")
        self.reload(is_live=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._context.close()

    def run(self):
        command(self.page, "notebook:run-all-cells")
        self.panel.wait_for()

    def reload(self, is_live=True):
        self.page.goto(self._url)
        self.page.wait_for_function(IS_IDLE)
        if is_live:
            self.panel.wait_for()

    def close_and_reopen(self):
        wait_until(lambda: not self.page.evaluate("jupyterapp.shell.currentWidget.context.model.dirty"))
        command(self.page, "application:close")
        self.panel.wait_for(state="detached")
        command(self.page, "docmanager:open", path=self.path.name)
        self.panel.wait_for()

    def come_back_the_next_day(self):
        """The kernel ends, and the notebook is opened with a new one."""
        command(self.page, "notebook:shutdown-kernel")
        self.reload(is_live=False)

    def paste(self, text):
        """Paste over all that is in the box, with the keyboard."""
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.keys("Control+a", "Control+v")

    def keys(self, *keys):
        """Press keys in the text area that is in view."""
        for key in keys:
            self.panel.locator("textarea:visible").first.press(key)

    def type(self, label, text):
        box = self.panel.get_by_label(label, exact=True).or_(self.panel.get_by_placeholder(re.compile(f"^{label}")))
        box.fill(text)
        box.press("Enter")

    def press(self, label, until=None):
        self.panel.get_by_role("button", name=label).locator("visible=true").first.click()
        if until:
            self.shows(until)

    def shows(self, text):
        """Wait for a text. It ends at once if the panel says that diagtools failed."""
        failed = self.panel.get_by_text("diagtools failed:")
        self.panel.get_by_text(text).or_(failed).locator("visible=true").first.wait_for()
        assert not failed.count(), failed.inner_text()

    def open_tab(self, title):
        self.panel.locator(".lm-TabBar-tab", has_text=title).click()

    def run_only(self, step, until=None):
        """Press the button of one step of the timeline."""
        self.open_tab("Findings")
        self.panel.get_by_title(re.compile(f"^Run only: .*{step}")).click()
        if until:
            self.shows(until)

    def kept(self, pattern):
        """The newest such file in the reports' folders."""
        return max(self.path.parent.glob(f"triaged/*/{pattern}"), key=lambda path: path.stat().st_mtime_ns)

    def screen(self):
        """The text in view. That of the page also has the entries of closed menus."""
        text = self.page.locator(".jp-Notebook").inner_text()
        for menu in self.page.locator(".jp-Notebook select").all_inner_texts():
            text = text.replace(menu, "")
        return text

    def saved(self, having):
        """The text of the notebook's file, once the panel has saved `having` in it."""
        texts = []  # a second read could meet the next save, which empties the file first

        def is_saved():
            texts.append(self.path.read_text())
            return having in texts[-1] and texts[-1].rstrip().endswith("}") and '"nbformat_minor"' in texts[-1]

        wait_until(is_saved, 30)
        return texts[-1]

    def written(self, name):
        return self.path.with_name(name).read_text()
