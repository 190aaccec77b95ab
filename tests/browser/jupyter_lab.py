"""Drive a private JupyterLab with Playwright and the system's Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

import workbench

PACKAGE = Path(workbench.__file__).parent
TIMEOUT_S = 180  # every wait is on a condition; this only bounds a failure on a loaded machine
# Lab has its default settings, as under `make lab`, except that it does not offer to fetch news.
SETTINGS = {"@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False}}
FIRST_CELL = "import numpy as np\nimport workbench as wb\n%load_ext workbench"
NOTEBOOK = "window.jupyterapp.shell.currentWidget"

expect.set_options(timeout=1000 * TIMEOUT_S / 3)


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def _server(folder, python):
    """Yield the address of a new, empty notebook."""
    # An editable install may lack the extension, or hold a stale copy, so Lab is given the checkout's.
    shutil.copytree(PACKAGE / "views/highlighting", folder / "extensions/workbench-cuda")
    for name, settings in SETTINGS.items():
        path = folder / "config/lab/user-settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    kernel = {"name": "python3", "display_name": "Python 3"}
    empty = {"cells": [], "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}
    (folder / "pictures.ipynb").write_text(json.dumps(empty))

    token = secrets.token_hex()
    private = {f"JUPYTER_{name.upper()}_DIR": str(folder / name) for name in ("config", "data", "runtime")}
    path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, **private, "IPYTHONDIR": str(folder / "ipython"), "PYTHONPATH": path}
    environment |= {"JUPYTER_TOKEN": token, "WORKBENCH_BACKEND": "cpu"}
    command = [python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += ["--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
    command += [f"--LabApp.extra_labextensions_path={folder / 'extensions'}"]
    log = folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, f"Lab did not start:\n{log.read_text()}"
            time.sleep(0.2)
        port = json.loads(next((folder / "runtime").glob("jpserver-*.json")).read_text())["port"]
        yield f"http://127.0.0.1:{port}/lab/tree/pictures.ipynb?token={token}"
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


@contextmanager
def open_lab(folder, python=sys.executable):
    with _server(folder, python) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": 1220, "height": 1900})
        page.set_default_timeout(1000 * TIMEOUT_S)
        yield Lab(page, address, folder / "pictures.ipynb")
        browser.close()


class Lab:
    """A notebook of one cell, which each `run` replaces."""

    def __init__(self, page, address, path):
        self.page, self.path = page, path
        self.errors, self.widget_messages = [], []
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("websocket", lambda socket: socket.on("framesent", self._note_frame))
        page.goto(address)
        self._wait_for_kernel()
        page.evaluate("window.jupyterapp.shell.collapseLeft()")

    def _note_frame(self, frame):
        if b"comm_msg" in (frame.encode() if isinstance(frame, str) else frame):
            self.widget_messages.append(frame)

    def _wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def wait_for_errors(self, text, count):
        while sum(text in error for error in self.errors) < count:
            self.page.wait_for_event("console", lambda message: text in message.text)

    def forgive(self, text):
        self.errors[:] = [error for error in self.errors if text not in error]

    def reload(self):
        self.command("docmanager:save")
        self.page.reload()
        self._wait_for_kernel()

    def reopen(self):
        """Come back on another day: the notebook was saved, and its kernel is gone."""
        self.command("docmanager:save")
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
        self.page.reload()
        self._wait_for_kernel()

    @contextmanager
    def narrow(self):
        """A window of 800 pixels, with the file browser open."""
        size = self.page.viewport_size
        self.page.set_viewport_size({"width": 800, "height": 900})
        self.command("filebrowser:activate")
        try:
            yield
        finally:
            self.page.set_viewport_size(size)
            self.page.evaluate("window.jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, arguments]
        )

    def type(self, source):
        self.page.evaluate(f"source => {NOTEBOOK}.content.widgets[0].model.sharedModel.setSource(source)", source)

    def run(self, source):
        self.type(source)
        self.command("notebook:run-cell")
        outputs = self.page.evaluate(f"{NOTEBOOK}.content.widgets[0].model.outputs.toJSON()")
        for output in outputs:
            assert output["output_type"] != "error", f"{output['ename']}: {output['evalue']}"

    def show(self, source):
        """Run a cell that ends in a picture."""
        self.run(source)
        picture = LivePicture(self.page)
        picture.wait_for_layout()
        return picture

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        expect(self.page.locator(".wb-picture.wb-dark")).to_have_count(int(theme == "Dark"))


class LivePicture:
    def __init__(self, page):
        self.page = page
        self.root = page.locator(".wb-picture")
        self.tooltip = page.locator(".wb-tooltip")

    def wait_for_layout(self):
        self.page.wait_for_function(
            """() => {
                const root = document.querySelector(".wb-picture");
                const spare = Math.min(root?.clientWidth - 14, 920) - root?.dataset.width;
                return spare >= 0 && spare < 20;
            }"""
        )

    def part(self, name):
        return self.root.locator(f".wb-{name}")

    def grid(self, which):
        """A grid by its position, or by the start of its title."""
        if isinstance(which, int):
            return Grid(self, self.part("grid").nth(which))
        return Grid(self, self.root.locator(f".wb-grid[data-title^={json.dumps(which)}]"))

    @contextmanager
    def rebuilding(self):
        """Wait, on leaving, for the new picture that Python sends."""
        before = self.root.get_attribute("data-scenes")
        yield
        expect(self.root).not_to_have_attribute("data-scenes", before)

    def control(self, name):
        return self.root.locator(f".wb-control[data-name={json.dumps(name)}]")

    def slide(self, name, steps=1):
        for _ in range(abs(steps)):
            with self.rebuilding():
                self.control(name).locator("input").press("ArrowRight" if steps > 0 else "ArrowLeft")

    def button(self, label):
        return self.root.get_by_role("button", name=label, exact=True)

    def click(self, locator):
        with self.rebuilding():
            locator.click()


class Grid:
    def __init__(self, picture, node):
        self.picture, self.node = picture, node

    def _place(self, row, col, frame):
        """A frame, and the middle of a cell in it as shares of its width and height."""
        node = self.node.locator(f".wb-{frame}")
        geometry = json.loads(node.get_attribute("data-geometry"))
        first_row, first_col = map(int, node.get_attribute("data-corner").split(","))
        down, across = (row - first_row + 0.5) / geometry["rows"], (col - first_col + 0.5) / geometry["cols"]
        assert 0 < down < 1 and 0 < across < 1, f"({row}, {col}) is outside the {frame}"
        left, top, width, height = geometry["area"]
        return node, (left + across * width) / geometry["size"][0], (top + down * height) / geometry["size"][1]

    def _point_at(self, row, col, frame):
        node, across, down = self._place(row, col, frame)
        node.scroll_into_view_if_needed()
        box = node.locator(".wb-cells").bounding_box()
        node.hover(position={"x": across * box["width"], "y": down * box["height"]})

    def hover(self, row, col, frame="detail"):
        self._point_at(row, col, frame)
        return self.picture.tooltip

    def click(self, row, col, frame="detail"):
        self._point_at(row, col, frame)
        self.picture.page.mouse.down()
        self.picture.page.mouse.up()

    def select(self, row, col):
        with self.picture.rebuilding():
            self.click(row, col)

    def colour(self, row, col):
        """The commonest colour around the middle of a cell, which passes over its label."""
        node, across, down = self._place(row, col, "detail")
        pixels = node.locator(".wb-cells").evaluate(
            """(canvas, [x, y]) => {
                const copy = new OffscreenCanvas(10, 20).getContext("2d");
                copy.drawImage(canvas, 5 - Math.round(x * canvas.width), 10 - Math.round(y * canvas.height));
                return [...copy.getImageData(0, 0, 10, 20).data];
            }""",
            [across, down],
        )
        colours = ["#" + bytes(pixels[at : at + 3]).hex() for at in range(0, len(pixels), 4)]
        return max(colours, key=colours.count)

    @property
    def corner(self):
        return tuple(map(int, self.node.locator(".wb-detail").get_attribute("data-corner").split(",")))

    def expect_lit(self, count):
        expect(self.node).to_have_attribute("data-lit", str(count))
