import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from jaz_adapters.cli import main
from jaz_adapters.hooks import BudgetPool, IterationLimit
from jaz_adapters.hooks.trajectory import TrajectoryRecorder
from jaz_adapters.llm import MockLLM
from jaz_adapters.viewer import write_page

from ..scripted import Script, by_task
from .runs import run

STORED = Path(__file__).with_name("format_1.json")


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("The viewer's tests need Chromium: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def view(browser, tmp_path):
    """Opens a recording, and fails the test on any error in the page or any request beyond it."""
    page, faults, requests = browser.new_page(offline=True), [], set()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.add(request.url))
    target = tmp_path / "page.html"

    def opened(recording):
        page.goto(write_page(recording, target).as_uri())
        return page

    yield opened
    page.close()
    assert (faults, requests) == ([], {target.as_uri()})


def test_the_command_writes_beside_the_recording_and_never_over_it(path, capsys):
    shutil.copy(STORED, path)
    printed = subprocess.check_output([sys.executable, "-m", "jaz_adapters.cli", "view", path], text=True)
    assert printed == f"{path.with_suffix('.html')}\n"
    assert path.with_suffix(".html").read_text().startswith("<!doctype html>")
    assert main(["view", str(path), "-o", str(path)]) == 1
    assert main(["view", str(path), "-o", str(path.parent / "absent" / "page.html")]) == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "would overwrite" in first and "Cannot write" in second
    assert path.read_bytes() == STORED.read_bytes()


def test_the_tree_the_steps_the_costs_and_the_chart(view):
    page = view(STORED)
    expect(page.locator("#totals")).to_have_text("4 invokes · 7 steps · 1 hand-over · 770 tokens · $1.75")
    expect(page.locator(".row .cost")).to_have_text(["$1.75", "$0.2500", "$0.2500", "$0.2500"])
    expect(page.locator("article.failed .code")).to_have_text("1 / 0")
    expect(page.locator("article.failed .output")).to_contain_text("ZeroDivisionError")
    assert page.locator("#chart .hand-overs").get_attribute("d").count("M") == 1
    page.locator(".child").nth(2).click()
    expect(page.locator("article.end pre")).to_have_text("6")
    page.go_back()
    expect(page.locator("#title")).to_have_text("root")
    page.locator(".twist").first.click()
    expect(page.locator(".row")).to_have_count(1)
    for key in ("ArrowRight", "ArrowDown"):
        page.locator("#tree").press(key)
    expect(page.locator("article.end pre")).to_have_text("2")


def test_a_killed_run_shows_as_unfinished(view):
    expect(view(STORED.with_name("format_1_killed.json")).locator("#facts .badge")).to_have_text("unfinished")


def test_a_recording_with_no_invoke_opens(view, path):
    shutil.copy(STORED.with_name("format_1_killed.json"), path)
    expect(view(path).locator("#title")).to_contain_text("no invoke yet")


def test_model_output_stays_text(view, path):
    text = "</script><!--<script><b id=made>$data ${x}</b> &amp; (.*"
    run(Script([f"print({text!r})", f"return invoke(task={text!r}) + ''", "return task"]), TrajectoryRecorder(path))
    page = view(path)
    expect(page.locator(".output").first).to_have_text(text)
    expect(page.locator(".row").nth(1)).to_contain_text(text)
    page.fill("#search", text.upper())
    expect(page.locator(".output mark").first).to_have_text(text)
    assert page.locator("#made").count() == 0


def test_five_thousand_steps_draw_only_what_is_in_view(view, path):
    steps = ["parts = invoke_all([dict(task='leaf')] * 1000)", *(f"print('line', {n})" for n in range(1, 3999))]
    llm = MockLLM(by_task({"root": [*steps, "return 'the end'"], "leaf": "return 1"}))
    run(llm, TrajectoryRecorder(path), IterationLimit(5000), BudgetPool(calls_budget=6000))
    page = view(path)
    expect(page.locator("#totals")).to_contain_text("5,000 steps")
    assert page.locator("*").count() < 1500
    page.fill("#search", "line 3210")
    expect(page.locator(".row")).to_have_count(1)
    page.press("#search", "Enter")
    expect(page.locator(".current h3")).to_contain_text("Step 3210")
    expect(page.locator(".current mark")).to_be_in_viewport()
    page.locator("#chart").click(position={"x": 1, "y": 50})
    expect(page.locator(".current h3")).to_contain_text("Step 0")
    page.fill("#search", "")
    page.locator("#tree").evaluate("tree => tree.scrollTop = tree.scrollHeight")
    page.locator(".row").last.click()
    expect(page.locator("#title")).to_have_text("leaf")
