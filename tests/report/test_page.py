"""report.html in headless Chromium, which opens local files only and has no network."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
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
    )


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def test_the_page_leads_with_the_result_and_ends_with_the_record(show, saved):
    audit, page = saved[0], show(saved[1])
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert (
        " ".join(sections)
        == "result accuracies perturbation worst-case curve sweep features groups fragile comparison record"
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
        for tick in page.locator("#curve svg text", has_text="%").all()
    }
    assert y == pytest.approx(
        np.interp(100 * audit.curve().value[0.01], list(ticks), list(ticks.values())), abs=2
    )
    assert x == pytest.approx(centre(page.locator("#curve svg").get_by_text("0.01", exact=True))[0], abs=1)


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


def test_it_fits_a_phone_and_prints(show, saved):
    page = show(saved[1])
    page.set_viewport_size({"width": 380, "height": 700})
    assert not overflows(page)
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")
    assert not overflows(page) and page.is_visible(".signature")
    assert page.locator("#fragile-rows tbody tr:visible").count() == 10
    assert 3 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 7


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
    assert "no columns to blame" in page.inner_text("#features") and page.locator("#curve svg").count() == 1
    assert "Each value changes independently: up to ±0.5" in page.inner_text("#perturbation")
    assert page.locator("#fragile-rows tbody tr").count() == len(audit.fragile()) > 0
