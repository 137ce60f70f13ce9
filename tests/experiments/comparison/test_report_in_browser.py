"""The report as its readers see it, in headless Chromium."""

import shutil
import time

import pytest
from logs import clubs
from matplotlib.colors import to_hex
from nights import days
from numba.core.compiler_lock import global_compiler_lock
from playwright.sync_api import expect, sync_playwright

import neuralcf
from neuralcf.experiments.comparison.report.plots import Plots
from neuralcf.models.registry import scorer_class

pytestmark = pytest.mark.system
A4_TEXT_WIDTH = 688  # pixels, within the margins


@pytest.fixture(scope="module")
def read():
    if not shutil.which("chromium"):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def read(path, width=1200):
            page = browser.new_page(viewport={"width": width, "height": 800})
            page.goto(path.as_uri())
            return page

        yield read


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A grid, of which the runs with three factors fail."""
    path, ials = tmp_path_factory.mktemp("report") / "r.html", scorer_class("ials")
    fit = ials.fit

    def failing(self, *arguments):
        if self.settings.factors == 3:
            raise neuralcf.NeuralCFError("It diverged.")
        return fit(self, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.warns(neuralcf.NeuralCFWarning, match="failed"):
        patch.setattr(ials, "fit", failing)
        vary = {"factors": [2, 3, 6], "l2": [0.01, 0.1]}
        result = neuralcf.compare(
            days(0, 10), "ials", k=[5, 10, 20], settings={"epochs": 2}, vary=vary, report=path
        )
    return result, path


def test_on_paper_every_column_the_shading_and_the_folded_sections_show(read, sweep):
    page = read(sweep[1], A4_TEXT_WIDTH)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_TEXT_WIDTH
    assert page.locator("table").first.bounding_box()["width"] <= A4_TEXT_WIDTH
    expect(page.locator("tr.top").first).to_have_css("print-color-adjust", "exact")
    expect(page.locator(".unfolded").get_by_text("epochs=2").first).to_be_visible()


def test_on_a_phone_the_plots_stack_at_a_legible_size(read, sweep):
    page = read(sweep[1], 390)
    sizes = page.locator("img").evaluate_all("all => all.map(one => [one.x, one.width / one.naturalWidth])")
    assert len({left for left, _ in sizes}) == 1
    assert min(scale for _, scale in sizes) * 10 * 96 / 72 >= 10  # the text is drawn at 10 points


def test_a_failed_run_is_beside_the_verdict_and_has_a_row(read, sweep):
    page = read(sweep[1])
    expect(page.locator(".verdict")).to_contain_text("ials factors=3 l2=0.1 failed")
    expect(page.locator(".verdict + .caution")).to_contain_text("It diverged.")
    expect(page.locator("table").first.locator("tbody tr").last).to_have_text("ials factors=3 l2=0.1 failed")


@pytest.mark.parametrize("only_sweeps", [False, True])
def test_a_sweeps_points_have_their_rows_colours_and_its_lines_differ(sweep, only_sweeps):
    result, plots = sweep[0], Plots(sweep[0], only_sweeps)
    for setting in ("factors", "l2"):
        (axes,) = plots.sweep(setting)[0].axes
        points = {(bar.lines[0].get_ydata()[0], to_hex(bar.lines[0].get_color())) for bar in axes.containers}
        swept = [row for row in result.models if row["varied"]]
        assert points == {(row["metrics"][result.metric], plots.style(row)["color"]) for row in swept}
        lines = [line for line in axes.lines if line.get_label().startswith("ials")]
        assert len({(line.get_color(), line.get_linestyle()) for line in lines}) == len(lines) == 2


def test_ratings_are_errors_with_a_caution_and_samples_of_predictions(read, tmp_path):
    table = clubs(120)
    train = table[table["user"].str[1:].astype(int) < 90].groupby("user").head(5)
    test = table.drop(train.index)
    result = neuralcf.compare(
        train, "mf", test=test, task="ratings", settings={"epochs": 2}, report=tmp_path / "r.html"
    )
    page = read(tmp_path / "r.html")
    expect(page.locator(".caution")).to_contain_text(
        f"{1 - test['user'].isin(train['user']).mean():.0%} of the test"
    )
    text = page.inner_text("body")
    assert "lower is better" in result.verdict
    assert not [word for word in ("Accuracy", "liked", "✓") if word in text]
    user, (first, *_) = next(iter(result.runs[1].result.record.ratings.items()))
    assert test.set_index(["user", "item"])["rating"][user, first.item] == first.given
    assert f"{first.item}\t{first.given:g}\t" in text


def test_a_blends_members_and_reused_runs_are_shown(read, tmp_path):
    options = {"settings": {"epochs": 1}, "report": tmp_path / "r.html"}
    neuralcf.compare(days(0, 20), "blend", settings={"epochs": 1})
    changes = neuralcf.compare(days(0, 20), "blend", **options).models[0]["ablations"]
    assert min(change["difference"] for change in changes.values()) < 0
    page = read(tmp_path / "r.html")
    expect(page.locator("table").nth(1).locator("tbody th")).to_have_count(len(changes) + 1)
    expect(page.locator(".remarks")).to_contain_text("* Reused")


def test_compiling_is_no_part_of_a_models_training_time(monkeypatch):
    ease = scorer_class("ease")
    fit = ease.fit

    def compiling(*arguments):
        with global_compiler_lock:
            time.sleep(1)
        return fit(*arguments)

    monkeypatch.setattr(ease, "fit", compiling)
    record = neuralcf.compare(clubs(), "ease").runs[1].result.record
    assert record.seconds - record.training.seconds >= 1


def test_a_study_says_what_the_paper_found_and_whether_the_figures_compare(read, tmp_path):
    options = {"data": clubs(), "settings": {"epochs": 1}, "report": tmp_path / "r.html"}
    neuralcf.reproduce("ncf", ["activations", "depth"], **options)
    text = read(tmp_path / "r.html").inner_text("body")
    assert "The paper finds ReLU a little better than tanh" in text
    assert "There are no published figures" in text
    assert "Its figures are for the official splits of ml-1m-ncf, pinterest" in text
