"""The viewer in a real browser, with what is on the page checked against the tables."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agents import Match, play
from market_env import Result
from market_env.orders import bid_for_capacity
from market_env.plots.numbers import money
from market_env.plots.page import write_page
from market_env.viewer.report import write_report
from scenarios import load

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH; Debian's package is chromium"),
    pytest.mark.xdist_group("browser"),
]
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a viewer or a file. Afterwards it checks that there was no error, and no request for anything else."""
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: problems.append(message.text))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))

    def open_page(shown, where=""):
        if not isinstance(shown, Path):
            shown.save(tmp_path / "viewer.html")
            shown = tmp_path / "viewer.html"
        page.goto(shown.as_uri() + where)
        page.wait_for_selector(".toolbar")
        return page

    yield open_page
    page.close()
    assert problems == []


@pytest.fixture(scope="module")
def morning():
    return Match("open_market", 1).run(30).result()


def test_the_slider_shows_each_ticks_numbers(opened, morning):
    page = opened(morning.watch())
    for tick in (11, 27):
        page.get_by_label("tick").fill(str(tick))
        for market in morning.market.query("tick == @tick").itertuples():
            bids = morning.bids.query("tick == @tick and pool == @market.pool and not buys_back")
            auction = page.locator(f"[data-pool={market.pool}]")
            sold = f"{bids.won_gpus.sum():g} of {market.supply_gpus:g} GPUs sold at ${market.price:.2f}"
            assert sold in auction.inner_text()
        earned = morning.holdings.query("tick <= @tick and seat == 'tenant_4'").reward.sum()
        assert f"${abs(earned):,.2f}" in page.locator("[data-seat=tenant_4]").inner_text()
        at_s = tick * morning.scenario.tick_s
        placed = morning.placements[(morning.placements.from_s <= at_s) & (at_s < morning.placements.to_s)]
        drawn = page.locator(".node span").evaluate_all("spans => spans.map(span => Number(span.dataset.gpus))")
        assert sum(drawn) == placed.gpus.sum() > 0


def test_keys_step_and_play(opened, morning):
    page = opened(morning.watch(), "#tick=5")
    for key, tick in (
        ("ArrowRight", 6),
        ("PageDown", 16),
        ("ArrowLeft", 15),
        ("End", 29),
        ("ArrowRight", 29),
        ("Home", 0),
    ):
        page.keyboard.press(key)
        assert page.locator(".clock").inner_text().startswith(f"tick {tick},")
    page.keyboard.press("Space")
    page.wait_for_function("() => document.querySelector('[type=range]').value >= 2")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_a_seat_filters_and_a_job_tells_its_story(opened, morning):
    page = opened(morning.watch(), "#tick=20")
    page.locator("[data-seat=tenant_0]").click()
    assert page.locator("[data-seat]").count() == 1 and page.locator(".node span.dim").count() > 0
    assert page.locator("[data-panel=story] li").all_inner_texts() == morning.why("tenant_0").sentences
    assert "shadow price" in page.locator("[data-panel=notes]").inner_text()
    live = morning.at(20).job_graph("tenant_0").nodes
    drawn = dict(page.locator(".job").evaluate_all("jobs => jobs.map(job => [job.dataset.job, job.dataset.slackS])"))
    assert set(live) <= set(drawn) and all(name.startswith("t0.") for name in drawn)
    assert [float(drawn[name]) for name in live] == pytest.approx([live[name]["slack_s"] for name in live], abs=400)
    name = next(iter(live))
    page.locator(f"[data-job='{name}']").click()
    assert page.locator("[data-panel=story] li").all_inner_texts() == morning.why(name).sentences
    page.get_by_label("tick").press("Escape")
    assert page.locator("[data-seat]").count() == len(morning.seats)


def test_two_episodes_show_the_tick_at_which_they_part(opened):
    match = Match(load("baseline", {"ticks": 12})).run(7)
    other = match.fork()
    other.step({"tenant_0": bid_for_capacity(1, 9)})
    page = opened(match.run().result().watch(other.run().result()))
    page.get_by_role("button", name="They part at tick 7").click()
    assert page.locator(".side").count() == 2 and page.locator(".clock").inner_text().startswith("tick 7,")


def test_two_strategies_are_named_and_their_gap_adds_up(opened):
    one, other = (Match("open_market", 1, {"broker_0": name}).run(24).result() for name in ("wholesaler", "merchant"))
    page = opened(one.watch(other, seat="broker_0"))
    assert (
        "A (wholesaler as broker_0) and B (merchant as broker_0)" in page.locator("[data-panel=parting]").inner_text()
    )
    assert page.locator("[data-panel=parting] tr").count() > 1
    gap = one.summary["seats"]["broker_0"]["reward"] - other.summary["seats"]["broker_0"]["reward"]
    assert page.locator("[data-panel=gap] .total td").last.inner_text() == money(gap, 2)
    page.wait_for_selector(".chart[data-top]")
    tops = page.locator("[data-panel=money] .chart").evaluate_all("charts => charts.map(chart => chart.dataset.top)")
    assert tops[0] == tops[1] is not None


def test_the_address_and_a_saved_page_keep_the_tick_and_the_seat(opened, morning):
    page = opened(morning.watch(tick=9, seat="broker_0"))
    assert page.locator(".clock").inner_text().startswith("tick 9,")
    page.keyboard.press("ArrowRight")
    page.get_by_label("seat", exact=True).select_option("finops_0")
    page.wait_for_function("() => location.hash.includes('tick=10&seat=finops_0')")
    page.reload()
    assert page.locator(".clock").inner_text().startswith("tick 10,")
    assert page.get_by_label("seat", exact=True).input_value() == "finops_0"


@pytest.mark.parametrize("seat", ["tenant_0", "broker_0", "finops_0", "operator_0"])
def test_each_role_has_its_orders_and_ledger_and_fits_a_phone(opened, morning, seat):
    page = opened(morning.watch(seat=seat, tick=24))
    page.set_viewport_size({"width": 360, "height": 700})
    story = morning.why(seat, 24)
    assert page.locator("[data-panel=orders] td:last-child").all_inner_texts() == list(story.orders.outcome)
    assert page.locator("[data-panel=ledger] .total td").last.inner_text() == money(story.reward, 2)
    assert page.locator("[data-panel=day] .chart").count() > 0
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    clipped = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    assert page.locator(".scrolls").evaluate_all(clipped) == 0


def test_a_job_that_lost_its_bid_is_not_shown_as_running(opened, morning):
    lost = morning.bids.query("job != '' and won_gpus == 0").merge(morning.runs, on="job")
    bid = lost[(lost.from_s // 900 == lost.tick) & (lost.node >= 0)].iloc[0]
    page = opened(morning.watch(job=bid.job, tick=bid.tick))
    assert "outbid" in page.locator(f"[data-job='{bid.job}']").text_content()


def test_names_that_are_html_stay_text(opened, tmp_path):
    name = "</script><img src=x onerror=alert(1)>"
    jobs = [{"name": name, "seat": "tenant_0", "gpus": 1, "duration_s": 900}]
    result = play(load("tiny", {"jobs": jobs, "seats.tenant_0.label": "<b>bold</b>"}))
    page = opened(write_report(result, tmp_path / "report.html"), "#seat=tenant_0")
    page.get_by_label("job", exact=True).select_option(name)
    assert name in page.locator("[data-panel=story]").inner_text()
    assert "<b>bold</b>" in page.locator("[data-seat]").inner_text() and page.locator("b, .viewer img").count() == 0


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_a_released_record_can_be_watched(release, opened):
    record = Result.load(Path(__file__).parents[2] / "released" / release / "record")
    page = opened(record.watch(seat="tenant_0"), "#tick=2")
    assert f"${record.market.query('tick == 2').price.iloc[0]:.2f}" in page.locator("[data-panel=auction]").inner_text()
    assert page.locator(".job").count() > 0


@pytest.fixture
def jupyter_lab(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = {
        "ServerApp.port": port,
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.root_dir": tmp_path,
        "IdentityProvider.token": "test",
        "LabApp.expose_app_in_browser": True,
        "LabApp.news_url": "None",
        "LabApp.extension_manager": "readonly",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += [f"--{name}={value}" for name, value in options.items()]
    variables = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab/tree/play.ipynb?token=test"
        server.terminate()


def run_notebook(browser, address, folder, *sources):
    cells = [
        {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
        for source in sources
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4}
    (folder / "play.ipynb").write_text(json.dumps(notebook))
    page = browser.new_page(viewport={"width": 1400, "height": 9000})
    page.set_default_timeout(60_000)
    page.goto(address)
    page.wait_for_function(
        "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate("() => window.jupyterapp.commands.execute('notebook:run-all-cells')")
    return page


def test_every_role_is_played_in_jupyterlab_and_matches_its_ledger(browser, jupyter_lab, tmp_path):
    seats = {f"{role}_0": "open_market" for role in ("tenant", "broker", "finops", "operator")}
    seats["house_0"] = "reserve_price"
    sources = [f"import agents\nagents.Match('{game}', 1).take_seat('{seat}')" for seat, game in seats.items()]
    page = run_notebook(browser, jupyter_lab, tmp_path, *sources)
    for position, (seat, game) in enumerate(seats.items()):
        output = page.locator(".jp-OutputArea").nth(position)
        for button, tick in [*(("Step", tick) for tick in range(1, 11)), ("Undo", 9), ("Undo", 8)]:
            output.get_by_role("button", name=button, exact=True).click()
            output.get_by_text(f"Tick {tick}: you are {seat}").wait_for()
        result = Match(game, 1).run(8).result()
        assert f"You have {money(result.why(seat).reward, 2)}." in output.locator(".score").inner_text()
        expect(output.locator("[data-panel=ledger] .total td").last).to_have_text(money(result.why(seat, 7).reward, 2))
    page.close()


def test_a_bid_is_typed_and_dollars_stay_text_in_jupyterlab(browser, jupyter_lab, tmp_path):
    sources = (
        "import agents\nagents.Match('tiny').take_seat('tenant_0')",
        "agents.play('tiny').what_if(0, seats={'tenant_0': 'noop'}, futures=2)",
    )
    page = run_notebook(browser, jupyter_lab, tmp_path, *sources)
    by_hand = Match("tiny")
    first = by_hand.view("tenant_0").jobs[0]
    page.get_by_label(f"bid for {first.name}").fill("")
    page.keyboard.type("abc")
    page.get_by_role("button", name="Step", exact=True).click()
    page.get_by_text(f"for {first.name}: price must be a number").wait_for()
    page.get_by_label(f"bid for {first.name}").fill("7.5")
    page.get_by_role("button", name="Step", exact=True).dblclick(delay=150)
    page.get_by_text("Tick 1: you are tenant_0").wait_for()
    page.wait_for_selector(".bid")
    assert f"{first.name}: {first.gpus:g} GPUs at $7.50" in page.locator("[data-panel=auction]").text_content()
    page.get_by_role("button", name="Undo", exact=True).click()
    page.get_by_text("Tick 0: you are tenant_0").wait_for()
    page.get_by_role("button", name="finish").click()
    page.get_by_text("The episode is over.").wait_for()
    assert page.locator(".score").inner_text().count(f"${by_hand.run().scores()['tenant_0']:.2f}") == 2
    assert (
        "gains -$208 ± 0. In the episode's own future it gains -$208.00" in page.locator(".mathjax_ignore").inner_text()
    )
    assert page.locator("mjx-container").count() == 0
    page.close()


def test_a_wide_table_fits_a_phone(browser, tmp_path):
    write_page(tmp_path / "page.html", "Seats", {"": [play("baseline").seats]})
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator(".table").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.close()
