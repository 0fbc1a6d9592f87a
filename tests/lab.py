"""A real JupyterLab, started by `diagtools lab`, in a real Chromium. Both stay on loopback."""

import contextlib
import json
import os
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
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH, nor named in CHROMIUM")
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


def open_and_run(browser, url, height=2400):
    page = browser.new_page(viewport={"width": 1500, "height": height})
    page.set_default_timeout(60_000)
    page.goto(url)
    page.wait_for_function(IS_IDLE)
    command(page, "notebook:run-all-cells")
    return page


def press(page, label, until):
    page.locator("button.jupyter-button").get_by_text(label, exact=True).click()
    page.locator(".jupyter-widgets [role=status]").get_by_text(until).wait_for()
