"""`hpo ui`, and MLflow's pages as a browser shows them. HPO_SCREENSHOTS is a folder for those."""

import os
import shutil
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest

TRAIN = """
def loss(trial):
    x, kind = trial.suggest_float("rate", 0, 1), trial.suggest_categorical("kind", ["a", "b"])
    for step, value in enumerate([x + 2, x + 1, float("nan")]):
        trial.report(value, step)
    return x + (kind == "a")
"""
LINES = "[...document.querySelectorAll('.js-plotly-plot')].flatMap(plot => plot.data ?? [])"


def link(process):
    """The first link that `hpo ui` prints."""
    return next(line for line in process.stdout if ": http" in line).split()[-1]


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(60_000)
        yield page


def screenshot(page, name):
    if folder := os.environ.get("HPO_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(folder, f"{name}.png"))


def search(page, text):
    page.get_by_test_id("search-box").fill(text)
    page.get_by_test_id("search-box").press("Enter")


def column(page, name):
    return page.get_by_test_id(f"sort-header-{name}")


@pytest.mark.browser
def test_the_grouped_chart_is_the_mean_and_lists_keep_their_columns(embedded, ui, page, until):
    from playwright.sync_api import expect

    embedded.project.write("train.py", TRAIN)
    problems = [
        {"objective": "train.py:loss", "direction": "maximize", "budget": 12, "seeds": 1},
        "cec2020/f3/d10",
    ]
    results = embedded.run(problems=problems, optimizers="bas,pso(size=4)", budget=200, seeds=6)
    page.goto(link(ui()))  # which copies the results first

    # The problems' directions differ, and still the best of each stands before its others.
    best = results.summary.query("problem == 'train.py:loss'").nlargest(1, "best_value").iloc[0]
    first = page.locator('[row-index="0"]').get_by_role("link").first
    expect(first).to_have_text(f"{best.optimizer} seed 0 on train.py:loss")
    page.get_by_role("link", name="pso(size=4) seed 0 on train.py:loss").click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="The trials of this study").click()
    page.go_back()
    expect(column(page, "best_value")).to_be_visible()
    page.reload()
    for name in ("best_value", "error", "progress"):
        expect(column(page, name)).to_be_visible()
    screenshot(page, "after-back-and-reload")

    search(page, "tags.problem = 'cec2020/f3/d10'")
    expect(page.get_by_text("12 matching runs")).to_be_visible()
    page.get_by_role("button", name="Group by").click()
    page.get_by_role("menuitemcheckbox", name="optimizer", exact=True).click()
    page.keyboard.press("Escape")
    page.goto(f"{page.url}&compareRunsMode=CHART")
    trials = pd.read_parquet(results.folder / "trials.parquet").query("problem != 'train.py:loss'")
    trials["best"] = trials.groupby(["optimizer", "seed"]).value.cummin()
    means = trials.groupby(["optimizer", trials.number + 1]).best.mean()

    def curves():
        lines = page.evaluate(f"{LINES}.map(line => [line.x, line.y])")
        found = {(tuple(x), tuple(y)) for x, y in lines if len(x) > 3 and None not in x}
        return found if len(found) == 2 else None

    drawn = sorted(until(curves), key=lambda line: line[1][-1])
    for (steps, values), optimizer in zip(drawn, means[:, 200].sort_values().index, strict=True):
        assert (steps[0], steps[-1]) == (1, 200)
        assert values == pytest.approx(means[optimizer][list(steps)].tolist(), rel=1e-12)
    screenshot(page, "grouped-chart")

    page = opened.value
    page.reload()
    expect(page.get_by_text("12 matching runs")).to_be_visible()
    for name in ("value", "param.rate", "kind"):
        expect(column(page, name)).to_be_visible()
    screenshot(page, "trials")
    page.locator('[row-index="0"]').get_by_role("link").first.click()
    page.get_by_role("tab", name="Model metrics").click()
    page.get_by_placeholder("Search metric charts").fill("progress")
    page.wait_for_function(f"{LINES}.some(line => String(line.x) == '0,1')")

    (study,) = embedded.runs(
        embedded.name, "tags.problem LIKE 'train%' and tags.optimizer != 'bas'"
    )
    run = f"#/experiments/{study.info.experiment_id}/runs/{study.info.run_id}"
    page.goto(f"{page.url.partition('#')[0]}{run}/artifacts")
    page.get_by_text("population.html").click()
    player = page.frame_locator("iframe.mlflow-html-iframe")
    slider = player.get_by_role("slider")
    slider.fill("0")
    if (play := player.get_by_role("button", name="Play")).count():
        play.click()
    expect(slider).not_to_have_value("0")
    screenshot(page, "population")


@pytest.mark.browser
def test_hpo_ui_waits_for_a_first_run_and_shows_its_running_trial(embedded, ui, page, until):
    from playwright.sync_api import expect

    shutil.rmtree(embedded.project.out)
    server = ui()
    assert "Waiting for a run" in server.stdout.readline()
    embedded.open_gate(0, 1, 2)
    driver = embedded.start_gated()
    try:
        address = link(server)
        until(lambda: embedded.trials("tags.state = 'RUNNING' and metrics.accuracy = 0.2"))
        until(lambda: embedded.runs(embedded.name, "metrics.evaluations = 2"))
        page.goto(address)
        expect(page.get_by_text("2 of 5")).to_be_visible()
        screenshot(page, "running-study")
        page.get_by_role("link", name="random seed 0").click()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="The trials of this study").click()
        page = opened.value
        page.get_by_role("link", name="#2: RUNNING").click()
        expect(page.get_by_text("Running", exact=True)).to_be_visible()
        page.get_by_role("tab", name="Model metrics").click()
        page.wait_for_function(f"{LINES}.some(line => String(line.y) == '0,0.1,0.2')")
        screenshot(page, "running-trial")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("output.log").first.click()
        expect(page.get_by_text("epoch 2")).to_be_visible()
        screenshot(page, "running-output")
    finally:
        driver.terminate()
        driver.communicate()


def status(port, user=0, headers=""):
    """The answer to a request for the list of experiments, from a socket of this account."""
    os.seteuid(user)
    try:
        client = socket.socket()
    finally:
        os.seteuid(0)
    with client:
        client.connect(("127.0.0.1", port))
        path = "/api/2.0/mlflow/experiments/search?max_results=9"
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{headers}\r\n".encode())
        return int(client.recv(100).split()[1])


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another account")
def test_only_the_owner_gets_in_and_the_server_ends_with_its_terminal(embedded, ui, monkeypatch):
    embedded.run(problems="cec2020/f1/d5", optimizers="random", budget=5)
    monkeypatch.setenv("HOME", "/proc/read-only")
    server = ui()
    port = urlsplit(link(server)).port
    assert status(port) == 200
    assert status(port, user=65534) == 403
    assert status(port, headers="Origin: http://127.0.0.1:6006\r\n") == 403
    with socket.create_connection(("127.0.0.1", port)) as owners:
        forwarded = f"X-Forwarded-For: 127.0.0.1:{owners.getsockname()[1]}\r\n"
        assert status(port, user=65534, headers=forwarded) == 403
    server.send_signal(signal.SIGHUP)
    server.wait(30)
    socket.create_server(("127.0.0.1", port)).close()
    assert (embedded.project.out / "mlflow.db.backup").exists()
