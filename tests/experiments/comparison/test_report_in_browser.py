"""The report as its readers see it, in headless Chromium."""

import re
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
LONG_TITLE = "Dr. Strangelove or: How I Learned to Stop Worrying and Love the Bomb, " + "Unabridged" * 6
HIDDEN_FIGURES = """cells => cells.filter(cell => {
    cell.scrollIntoView({block: "center", inline: "nearest"});
    const text = new Range();
    text.selectNodeContents(cell);
    const box = text.getBoundingClientRect(), y = (box.top + box.bottom) / 2;
    return scrollX > 0 || [box.left + 1, box.right - 1].some(x => document.elementFromPoint(x, y) !== cell);
}).map(cell => cell.textContent)"""
PARTED_HEADINGS = """height => {
    document.body.style.cssText = `columns: 1; column-fill: auto; height: ${height}px`;  // a column is a page
    const page = element => Math.floor(element.getClientRects()[0].left / innerWidth);
    return [...document.querySelectorAll("header")].filter(header => {
        const next = header.nextElementSibling;
        return page(header.firstElementChild) !== page(next.querySelector("img, td") ?? next);
    }).map(header => header.firstElementChild.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def read(browser):
    page = browser.new_page()

    def read(path, width=1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield read
    page.close()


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


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """A grid of three settings with long names."""
    path = tmp_path_factory.mktemp("report") / "r.html"
    vary = {
        "layer_learning_rate": [0.0001, 0.001],
        "output_activation": ["sigmoid"],
        "negative_weight": [0.123456, 1],
    }
    log = clubs().assign(title=lambda table: LONG_TITLE + table["item"])
    options = {"title_col": "title", "all_likes": True, "settings": {"epochs": 2}}
    return neuralcf.compare(log, "gmf", k=[5, 10], vary=vary, report=path, **options), path


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    """A comparison of ratings with long titles, in which some test users have nothing in training."""
    path = tmp_path_factory.mktemp("report") / "r.html"
    table = clubs(120).assign(title=lambda table: LONG_TITLE + table["item"])
    train = table[table["user"].str[1:].astype(int) < 90].groupby("user").head(5)
    test = table.drop(train.index)
    options = {"task": "ratings", "title_col": "title", "settings": {"epochs": 2}, "report": path}
    return neuralcf.compare(train, "mf", test=test, **options), path, train, test


@pytest.mark.parametrize("width", [390, 700, 1200])
@pytest.mark.parametrize("report", ["grid", "ratings"])
def test_every_figure_of_every_table_can_be_seen_without_scrolling_sideways(read, request, report, width):
    page = read(request.getfixturevalue(report)[1], width)
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    figures = page.locator("td:visible:not(:empty)")
    assert figures.count() > 30 and figures.evaluate_all(HIDDEN_FIGURES) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_table_stacks_only_where_it_must_and_then_names_each_figure(read, grid):
    named = "cell => getComputedStyle(cell, '::before').content"
    assert read(grid[1], 390).locator("td").first.evaluate(named) == '"ndcg@5"'
    assert read(grid[1], 1200).locator("td").first.evaluate(named) == "none"


def test_long_labels_leave_a_plot_its_room_and_stay_inside_it(grid):
    plots = Plots(grid[0], only_sweeps=False)
    figures = [*plots.accuracy(), plots.against_k()[0], plots.losses()[0], plots.sweep("negative_weight")[0]]
    for figure in figures:
        figure.draw_without_rendering()
        drawn, whole = figure.get_tightbbox(), figure.bbox_inches
        assert figure.axes[0].get_position().width > 0.6
        assert drawn.x0 >= 0 and drawn.x1 <= whole.x1 and drawn.y0 >= 0 and drawn.y1 <= whole.y1
    labels = [text.get_window_extent() for text in figures[0].axes[0].texts]
    assert len(labels) == 5 and all(box.count_overlaps(labels) == 1 for box in labels)


def test_on_paper_a_heading_stays_with_its_plot_wherever_the_page_ends(read, grid):
    page = read(grid[1], A4_TEXT_WIDTH)
    page.emulate_media(media="print")
    assert page.locator("header").count() > 5
    assert [name for height in range(700, 1100, 40) for name in page.evaluate(PARTED_HEADINGS, height)] == []


def test_a_dark_screen_gets_a_dark_page_and_paper_stays_white(read, grid):
    page = read(grid[1])
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 25, 30)")
    for coloured in ("img", ".dot"):  # a run keeps one colour in the table and in the plots
        expect(page.locator(coloured).first).to_have_css("filter", "invert(0.88) hue-rotate(180deg)")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("img").first).to_have_css("filter", "none")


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


def test_ratings_are_errors_with_a_caution_and_samples_of_predictions(read, ratings):
    result, path, train, test = ratings
    page = read(path)
    expect(page.locator(".caution")).to_contain_text(
        f"{1 - test['user'].isin(train['user']).mean():.0%} of the test"
    )
    expect(page.locator(".caution")).to_contain_text("leave the others out of the test rows")
    text = page.locator("body").text_content()
    assert "lower is better" in result.verdict
    assert not re.findall(r"(?i)accuracy|liked|✓|\blists?\b|\brank|coverage|ndcg|negatives", text)
    user, (first, *_) = next(iter(result.runs[1].result.record.ratings.items()))
    assert test.set_index(["user", "item"])["rating"][user, first.item] == first.given
    assert f"{first.item}\t{first.given:g}\t" in page.inner_text("body")


def test_a_report_of_ratings_counts_the_low_ones_too(read, ratings):
    result, path, train, _ = ratings
    assert train["rating"].min() < 3 and result.data["train"]["interactions"] == len(train)
    assert result.groups[-1]["most"] == 5
    expect(read(path).locator("h3", has_text="User A")).to_have_text("User A with 5 ratings in training")


def test_a_blends_members_its_few_validation_users_and_reused_runs_are_shown(read, tmp_path):
    log = days(0, 8).assign(user=lambda log: log.index % 18)
    neuralcf.compare(log, "blend", settings={"epochs": 1})
    result = neuralcf.compare(log, "blend", settings={"epochs": 1}, report=tmp_path / "r.html")
    (blend,) = (row for row in result.models if row["model"] == "blend")
    assert min(change["difference"] for change in blend["ablations"].values()) < 0
    page = read(tmp_path / "r.html")
    expect(page.locator("table").nth(1).locator("tbody th")).to_have_count(len(blend["ablations"]) + 1)
    expect(page.locator(".remarks").first).to_contain_text("* Reused")
    expect(page.locator("header .caution")).to_contain_text("validated on only 18 users")
    expect(page.locator(".remarks").last).to_contain_text("Its curve is that of its network alone")
    (legend,) = Plots(result, only_sweeps=False).validation()[0].legends
    assert [text.get_text() for text in legend.texts] == ["the network in blend"]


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
