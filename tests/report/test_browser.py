"""The report and the statements in Chromium, on screen and in print."""

import io
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from drdv_fl import Ledger, RewardPolicy, publish
from tests import figures

NAMES = ["<script>alert(1)</script>", "=1+1", "../x", "[bold]", "Zürich", "Universitätsspital" * 5]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
A4_TEXT_WIDTH = 688  # CSS pixels between the margins

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        arguments = [*QUIET, "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture(scope="module", params=[3, 100])
def outputs(request, tmp_path_factory):
    """The approval of the fifth period's rerun, which leaves some overpaid and some owed, and its amounts."""
    root, generator = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    names = [*NAMES, *(f"Hospital {number}" for number in range(100))][: request.param]
    ledger, policy = Ledger(root / "ledger"), RewardPolicy(12_500_000, "EUR", base_fee=1000, cap="45%")
    for period in [*range(2023, 2028), 2027]:
        weights = dict(zip(names, generator.uniform(1, 3, len(names)).tolist(), strict=True))
        kinds = {"overlap": names[:2], "absent": names[7:9], "doubtful": names[5:6]}
        draft = figures.draft(ledger, str(period), weights, policy, **kinds)
        entry = ledger.approve(draft, by="<b>finance</b>", reason="new data")
    return publish(ledger, entry, root / "out"), ledger.allocation().amounts


@pytest.fixture
def page(browser):
    page, events = browser.new_page(), []
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda found: events.append(found))
    yield page
    page.close()
    assert not events


def printed(page):
    return [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages]


def test_the_report_shows_every_name_as_text_with_its_amount(page, outputs):
    folder, amounts = outputs
    page.goto((folder / "report.html").as_uri())
    rows = page.locator("#payouts tbody tr:not(.total)").evaluate_all(
        "rows => rows.map(row => [row.cells[1].firstChild.data.trim(), row.cells[4].innerText])"
    )
    assert dict(rows) == {name: f"{amount:,}" for name, amount in amounts.items()}
    assert page.locator("script").count() == 0 and "APPROVED by <b>finance</b>" in page.inner_text(".stamp.approved")
    scored = sum(map(bool, amounts.values()))
    assert page.locator("circle").count() == scored and page.locator(".heat td").count() == min(scored, 25) ** 2
    assert page.locator("#history tbody tr").count() == len(amounts)
    assert {text[:1] for text in page.locator("#history .flagged").all_inner_texts()} >= {"+", "-"}


@pytest.mark.parametrize(("media", "width"), [("screen", 1200), ("screen", 390), ("print", A4_TEXT_WIDTH)])
def test_nothing_runs_off_the_page(page, outputs, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((outputs[0] / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_printed_report_holds_every_amount_under_repeated_headings(page, outputs):
    folder, amounts = outputs
    page.goto((folder / "report.html").as_uri())
    sheets = printed(page)
    assert len(sheets) <= 3 + len(amounts) // 12 and all(f"{x:,}" in "".join(sheets) for x in amounts.values())
    assert sum("If equal" in " ".join(sheet.split()) for sheet in sheets) >= 1 + len(amounts) // 80


def test_a_statement_is_one_page_with_no_other_partys_figures(page, outputs):
    folder, amounts = outputs
    paths = sorted((folder / "statements").glob("*.html"))
    assert len(paths) == len(amounts) and len(list(folder.parent.iterdir())) == 2
    for path in (path for path in paths if not path.name.startswith("hospital")):
        page.goto(path.as_uri())
        own = page.inner_text("h1").removeprefix("Statement for ")
        text = page.inner_text("body") + path.with_suffix(".receipt.json").read_text()
        assert f"{amounts[own]:,}" in text and len(printed(page)) == 1
        others = {name: amount for name, amount in amounts.items() if name != own and amount}
        assert not any(x in text for name, amount in others.items() for x in (name, f"{amount:,}", str(amount)))
