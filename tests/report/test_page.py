"""report.html in headless Chromium, which opens local files only and has no network."""

import re
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import RULES, STUMP, mixed_table, pipeline, positive, rows_with_masses
from withstand.audits.wording import limits, percent

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking"]
        )
        yield browser
        browser.close()


@pytest.fixture
def show(browser):
    """Opens a page, and checks afterwards that it asked for nothing else and raised no complaint."""
    context, trouble = browser.new_context(offline=True, viewport={"width": 1000, "height": 800}), []

    def open_page(path):
        page = context.new_page()
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: trouble.append(str(happening)))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X, y = mixed_table(300, seed=1)
    audit = ws.audit(pipeline(), X, y, RULES)
    return audit, audit.save(
        tmp_path_factory.mktemp("report"),
        baselines={"majority class": ws.audit(pipeline(DummyClassifier()), X, y, RULES)},
        requirements=["clean>=0.8", "worst_case>=0.99"],
        groups=X.site,
        command="withstand audit model table.csv",
        data="june.csv",
        target="grade",
    )


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Twelve long names, of which a counterexample changes up to all."""
    names = [f"compressor_stage_{stage}_outletTemperature_rolling_mean" for stage in range(11)] + ["w" * 100]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 12)), columns=names)
    y = np.where(X.sum(axis=1) > 0, "a_rather_long_name_for_a_class", "z" * 60)
    audit = ws.audit(LogisticRegression().fit(X, y), X, y, ws.Box(0.2), rho=1e-7)
    contents = {"baselines": {names[0]: audit}, "groups": pd.Series(y, name=names[1]), "name": names[2]}
    requirements = ["worst_case>=0.9", "balanced.clean>=0.999"]
    return audit, audit.save(tmp_path_factory.mktemp("wide"), requirements=requirements, **contents)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def clipped(page):
    """The text that reaches beyond the screen, or beyond its own cell or card."""
    return page.evaluate("""() => {
        const found = [], range = document.createRange();
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) {
            range.selectNode(texts.currentNode);
            const box = range.getBoundingClientRect();
            const room = texts.currentNode.parentElement.closest("td, th, .card, body").getBoundingClientRect();
            if (box.width && (box.left < room.left - 1 || box.right > Math.min(room.right, innerWidth) + 1))
                found.push(texts.currentNode.data.trim());
        }
        return found.filter(Boolean);
    }""")


def words(page, selector):
    return " ".join(page.inner_text(selector).split())


def test_the_first_screen_says_what_was_audited_and_the_links_lead_on(show, saved):
    page = show(saved[1])
    for phrase in (
        "GradientBoostingClassifier",
        "grade, with the classes “faulty” and “sound”",
        "300 rows of june.csv",
        "area: up to ±5% of the reading",
        "majority class. This model is better without errors,",
    ):
        assert phrase in words(page, "header")
    assert "At least 99% of rows are proved right" in words(page, "#result")
    assert page.locator("nav").evaluate("nav => nav.getBoundingClientRect().bottom") <= 800
    sections = page.locator("main section").evaluate_all("all => all.map(section => '#' + section.id)")
    assert page.locator("nav a").evaluate_all("all => all.map(link => link.hash)") == sections


def test_the_page_leads_with_the_result_and_ends_with_the_record(show, saved):
    audit, page = saved[0], show(saved[1])
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert (
        " ".join(sections)
        == "result why accuracies perturbation worst-case curve sweep features groups fragile comparison record"
    )
    assert page.inner_text("#result h2").startswith("FAIL")
    assert page.locator("#result tbody .good, #result tbody .bad").all_inner_texts() == ["Pass", "Fail"]
    for name in ("clean", "average", "probabilistic", "worst_case"):
        figure, card = getattr(audit, name), page.inner_text(f".card.{name}")
        assert percent(figure.value) in card and limits(figure.lower, figure.upper) in card
    assert "up to ±5% of the reading" in page.inner_text("#perturbation")
    assert page.locator("#features tbody th").first.inner_text() == "heat"
    assert "withstand audit model table.csv" in page.inner_text("#record") and page.is_visible("#ceiling")


def test_the_curve_is_drawn_where_its_axes_say(show, saved):
    audit, page = saved[0], show(saved[1])

    def centre(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    x, y = centre(page.locator("#curve circle"))
    ticks = {
        float(tick.text_content()[:-1]): centre(tick)[1]
        for tick in page.locator("#curve svg text", has_text=re.compile(r"^\d+%$")).all()
    }
    assert y == pytest.approx(
        np.interp(100 * audit.probabilistic.value, list(ticks), list(ticks.values())), abs=2
    )
    assert x == pytest.approx(centre(page.locator("#curve .chart").get_by_text("0.01", exact=True))[0], abs=1)


def test_fragile_rows_sort_by_number_and_by_text(show, saved):
    fragile, page = saved[0].fragile(), show(saved[1])

    def column(number):
        return page.locator(f"#fragile-rows tbody td:nth-child({number})").all_inner_texts()

    assert column(1) == [str(name) for name in fragile.index]
    page.click("#fragile-rows th:nth-child(3) button")
    assert fragile.error_mass[[int(name) for name in column(1)]].is_monotonic_increasing
    for expected in (sorted(fragile.label), sorted(fragile.label, reverse=True)):
        page.press("#fragile-rows th:nth-child(2) button", "Enter")
        assert column(2) == expected


@pytest.mark.parametrize("width", [390, 830])
@pytest.mark.parametrize("report", ["saved", "wide"])
def test_nothing_is_clipped_and_charts_stay_legible(show, request, report, width):
    page = show(request.getfixturevalue(report)[1])
    page.set_viewport_size({"width": width, "height": 800})
    assert not overflows(page) and clipped(page) == []
    charts = page.locator(".chart").all()
    assert charts
    for chart in charts:
        boxes = [text.bounding_box() for text in chart.locator("text").all()]
        assert min(box["height"] for box in boxes) >= 12
        corners = np.array([[box["x"], box["y"]] for box in boxes])
        ends = corners + [[box["width"], box["height"]] for box in boxes]
        overlaps = np.all((corners[:, None] < ends) & (corners < ends[:, None]), axis=2)
        assert overlaps.sum() == len(boxes)


def test_every_change_is_shown(show, wide):
    changes, page = wide[0].fragile().changes, show(wide[1])
    shown = page.locator("#fragile-rows tbody tr").evaluate_all(
        "all => all.map(row => [...row.querySelectorAll('.change > :first-child')].map(name => name.innerText))"
    )
    assert shown == [list(each) for each in changes] and max(map(len, shown)) > 6


def test_a_sweep_of_a_sample_is_not_marked_as_the_audit(show, saved, tmp_path):
    assert "this audit" in show(saved[1]).locator("#sweep .chart").text_content()
    audit = ws.audit(STUMP, *rows_with_masses(np.linspace(-1, 0.4, 6000)), ws.Box(1))
    page = show(audit.save(tmp_path))
    assert "this audit" not in page.locator("#sweep .chart").text_content()
    assert f"this audit: {percent(audit.probabilistic.value)}" in page.locator("#curve .chart").text_content()


@pytest.mark.parametrize(("media", "is_dark"), [("screen", True), ("print", False)])
def test_dark_mode_keeps_its_contrast_and_stays_off_paper(show, saved, media, is_dark):
    page = show(saved[1])
    page.emulate_media(media=media, color_scheme="dark")
    pairs = page.locator("body, body *:visible").evaluate_all("""all => all.map(element => {
        let under = element;
        while (getComputedStyle(under).backgroundColor == "rgba(0, 0, 0, 0)") under = under.parentElement;
        const style = getComputedStyle(element);
        const colours = [element.matches("text") ? style.fill : style.color, getComputedStyle(under).backgroundColor];
        return element.textContent.trim() ? colours.map(each => each.match(/\\d+/g).map(Number)) : null;
    }).filter(Boolean)""")
    light = ((np.array(pairs) / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05  # as in WCAG 2
    assert (light[0, 1] < 0.1) == is_dark
    assert np.min(light.max(axis=1) / light.min(axis=1)) >= 4.5


def test_print_has_the_most_fragile_rows_whatever_the_sort(show, saved):
    page = show(saved[1])
    page.click("#fragile-rows th:nth-child(3) button")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")
    printed = page.locator("#fragile-rows tbody tr:visible td:first-child").all_inner_texts()
    assert sorted(map(int, printed)) == sorted(saved[0].fragile(10).index)
    assert not overflows(page) and clipped(page) == []
    assert 3 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 8


def pages_with(page, selector, style=""):
    """The printed pages on which some elements appear, found by giving them a colour that nothing else has."""
    mark = page.add_style_tag(content=f"{selector} {{ background: #0ff }} {style}")
    streams = re.findall(
        rb"/FlateDecode\s*/Length \d+>> stream\n(.*?)\nendstream", page.pdf(format="A4"), re.S
    )
    mark.evaluate("mark => mark.remove()")
    return [number for number, stream in enumerate(streams) if b"0 1 1 rg" in zlib.decompress(stream)]


@pytest.mark.parametrize("table", ["#fragile-rows", "#features table", "#groups table"])
def test_print_repeats_a_table_s_header(show, saved, table):
    page, tall = show(saved[1]), f"{table} td {{ height: 400px }}"
    pages = pages_with(page, f"{table} td", tall)
    assert len(pages) > 1 and pages_with(page, f"{table} thead th", tall) == pages


def test_the_page_that_is_signed_has_the_verdict_and_a_date(show, saved):
    page = show(saved[1])
    assert not page.is_visible("#signature")
    page.emulate_media(media="print")
    assert "june.csv. FAIL 1 of 2 requirements" in words(page, "#signature")
    assert words(page, ".signature").endswith("Date")
    for height in (850, 900):  # the record grows until the signature has to move on
        tall = f"#record table {{ height: {height}px }}"
        assert len(pages_with(page, "#signature p", tall)) == 1


def test_training_rows_never_pass(show, tmp_path):
    audit = ws.audit(STUMP, *rows_with_masses([-0.2] * 50), ws.Box(1))
    page = show(audit.save(tmp_path, requirements="clean>=0.5", trained_on_rows=True))
    assert "trained on rows of this audit" in words(page, "#result")
    assert not re.search(r"\bpass\b", page.locator("body").text_content(), re.IGNORECASE)


@pytest.mark.parametrize(("within", "call"), [(None, "X, None, perturbation, rho"), (0.1, "within=0.1")])
def test_without_labels_nothing_is_right_or_wrong(show, tmp_path, within, call):
    X, _ = mixed_table(200, seed=1)
    audit, other = (
        ws.audit(model, X, None, RULES, within=within)
        for model in (pipeline(), pipeline(DecisionTreeClassifier(max_depth=2)))
    )
    page = show(
        audit.save(tmp_path, requirements="worst_case>=0.95", baselines={"old": other}, groups=X.site)
    )
    everything = page.locator("header, #result, .warning, nav, main").evaluate_all(
        "all => all.map(each => each.outerHTML.replace(/accuracies/g, '')).join()"
    )
    assert re.findall(r"accura\w+|wrong|right|clean|ceiling|commonest class", everything, re.IGNORECASE) == []
    assert audit._record.event.describe() in words(page, "header") and call in words(page, "#record")
    assert "fragile" in words(page, "#why") and page.is_visible("#flips") == (within is None)
    if within is None:
        rows = pd.read_csv(tmp_path / "rows.csv").query("label == 'sound'")
        assert f"sound faulty {rows.becomes.count()} of {len(rows)}" in words(page, "#flips")


def test_a_regressor_has_numbers_and_no_classes(show, tmp_path):
    X = pd.DataFrame({"load": np.linspace(0, 1, 30)})
    audit = ws.audit(
        LinearRegression().fit(X, X.load), X, X.load + np.tile([0, 0.25, 1], 10), ws.Box(0.1), within=0.3
    )
    page = show(audit.save(tmp_path, requirements=["clean>=0.9", "worst_case>=0.5"], target="strength"))
    assert "strength, a number. The model's output must stay within 0.3" in words(page, "header")
    assert page.locator(".cause").evaluate_all("all => all.map(each => each.dataset.cause)") == [
        "wrong_already",
        "fragile",
    ]
    findings = page.inner_text("body").rpartition("For the record")[0]
    assert not re.search(r"\b(class|label)", findings, re.IGNORECASE)
    assert "0.284483" in page.locator("#fragile-rows td:nth-child(2)").all_inner_texts()


def test_names_stay_text(show, tmp_path):
    markup = '</title></script><i class="mine">$x^$ {{ 7 * 7 }}</i>'
    X = pd.DataFrame(
        {markup: np.linspace(-1, 1, 40), "w" * 500: 0.0}, index=[f"{markup}{row}" for row in range(40)]
    )
    y = np.where(X[markup] > 0, markup, "=1+1")
    audit = ws.audit(DecisionTreeClassifier().fit(X, y), X, y, ws.Box(0.3))
    contents = {"name": markup, "warnings": [markup], "command": markup, "hashes": {markup: markup}}
    page = show(audit.save(tmp_path, baselines={markup: audit}, groups=pd.Series(y, name=markup), **contents))
    assert page.locator(".mine").count() == 0 and page.locator("script").count() == 1
    assert page.inner_text("h1") == markup and markup in page.title() and not overflows(page)
    for section in ("perturbation", "features", "groups", "fragile", "comparison", "record"):
        assert markup in page.inner_text(f"#{section}")
    assert set(pd.read_csv(tmp_path / "rows.csv").label) == {markup, "'=1+1"}


def test_a_black_box_says_why_and_shows_a_range(show, tmp_path):
    audit = ws.audit(positive, *rows_with_masses([-0.2, -0.2, -0.2, 0.3]), ws.Box(1))
    page = show(audit.save(tmp_path, requirements="clean>=0.1"))
    assert "black box, because it is a function" in page.inner_text("header")
    assert page.inner_text("#result h2").startswith("PASS")
    for selector in (".card.worst_case", "#groups"):
        assert "at least 0.0% at most 75.0%" in " ".join(page.inner_text(selector).split())


def test_gaussian_noise_and_no_requirement(show, tmp_path):
    page = show(ws.audit(STUMP, *rows_with_masses([-0.2, 0.3]), ws.Gaussian(1)).save(tmp_path))
    assert "no worst case" in page.inner_text(".card.worst_case") and page.locator("#worst-case").count() == 0
    assert "neither passes nor fails" in page.inner_text("#result")


@pytest.mark.parametrize("shape", [(6, 6), (2, 2, 2, 2)])
def test_other_shapes_have_no_columns(show, tmp_path, shape):
    X = np.random.default_rng(0).uniform(0.4, 1, (6, *shape))
    audit = ws.audit(lambda X: X.reshape(len(X), -1)[:, 0] > 0.3, X, np.ones(6, bool), ws.Box(0.5), rho=0.1)
    page = show(audit.save(tmp_path))
    assert (
        "no columns to blame" in page.inner_text("#features") and page.locator("#curve .chart").count() == 1
    )
    assert "Each value changes independently: up to ±0.5" in page.inner_text("#perturbation")
    assert page.locator("#fragile-rows tbody tr").count() == len(audit.fragile()) > 0
