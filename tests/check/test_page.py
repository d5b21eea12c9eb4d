"""The HTML report in a real browser."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright
from support.programs import program
from support.shared import shared

from toolcast import check_tools

pytestmark = pytest.mark.service
expect.set_options(timeout=60_000)

PROVIDERS = ["openai", "anthropic", "ollama"]
MARKUP = '</script><!--<img src=x onerror="document.title=1"> $style \x1b[2J \u202e'
CHOSEN = '#matrix [aria-selected="true"]'


def taking(name, description="Act.", **properties):
    return {"name": name, "description": description, "parameters": {"type": "object", "properties": properties}}


TOOLS = [
    taking("tag", "Label an order.", tags={"type": "array"}),
    taking("now", "Tell the time."),
    taking("page", "Turn a page. " * 20, n={"type": "integer", "description": "Which.", "maximum": 2**63 + 1}),
]


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"], timeout=180_000
        )


@pytest.fixture
def show(browser, tmp_path):
    """Also fails a test in which the page asks for anything, breaks its policy or throws."""
    file, trouble = tmp_path / "report.html", []
    context = browser.new_context(viewport={"width": 1400, "height": 800}, offline=True)
    context.set_default_timeout(120_000)

    def opened(tools, providers=PROVIDERS):
        file.write_text(check_tools(tools, providers=providers).to_html(), encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.goto(file.as_uri())
        page.wait_for_selector(".comparison")
        page.trouble = trouble
        return page

    yield opened
    context.close()
    assert trouble == []


def names(page):
    return page.locator("#matrix tbody th")


def test_the_matrix_has_each_verdict_and_a_cell_shows_its_changes(show):
    page = show(TOOLS)
    expect(page.locator("#matrix .mark")).to_have_text(list("✕✓✓✓✓✓✓✓~"))
    expect(page.locator("#detail")).to_contain_text("an array needs items")
    expect(page.locator("#detail ins")).to_have_text(['"items": {}'])
    page.get_by_label("ollama: lossy").click()
    expect(page.locator("#detail h2")).to_have_text("page on ollama lossy")
    expect(page.locator("#detail del")).to_have_text(['"description": "Which."', f'"maximum": {2**63 + 1}'])
    expect(page.locator("#detail ins")).to_have_text([f'"description": "Which. At most {2**63 + 1}."'])


def test_the_filters_narrow_the_matrix_and_the_chart(show):
    page = show(TOOLS)
    tokens = [row["tokens"] for row in check_tools(TOOLS).to_dict()["tools"]]
    written = page.locator("#chart .number").first
    expect(written).to_have_text(str(sum(tokens)))
    page.get_by_label("Order").select_option("tokens")
    expect(names(page)).to_have_text(["page", "tag", "now"])
    page.get_by_label("Show").select_option("Lossy or refused")
    expect(names(page)).to_have_text(["page", "tag"])
    page.get_by_label("Filter tools").fill("ORDER schema-refused")
    expect(names(page)).to_have_text(["tag"])
    expect(written).to_have_text(str(tokens[0]))
    page.get_by_label("Filter tools").fill("nothing")
    expect(page.get_by_text("No tool matches.")).to_be_visible()
    expect(page.locator("#detail")).to_be_empty()


def test_it_works_by_keyboard_alone(show):
    page = show(TOOLS)
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.locator(CHOSEN)).to_be_focused()
    for key, heading in (
        ("ArrowDown", "now on openai"),
        ("ArrowRight", "now on anthropic"),
        ("Control+End", "page on ollama"),
        ("ArrowDown", "page on ollama"),
        ("Home", "page on openai"),
    ):
        page.keyboard.press(key)
        expect(page.locator("#detail h2")).to_contain_text(heading)
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(CHOSEN)).to_be_focused()
    page.keyboard.type("/time\n")
    expect(names(page)).to_have_text(["now"])
    expect(page.locator(CHOSEN)).to_be_focused()


def luminance(colour):
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_light_and_dark(show, scheme):
    page = show(TOOLS)
    page.emulate_media(color_scheme=scheme)
    pairs = page.locator("body, .mark, .badge, .added").evaluate_all(
        "all => all.map(getComputedStyle).map(style => [style.color, style.backgroundColor])"
    )
    assert (luminance(pairs[0][1]) > 0.5) == (scheme == "light")
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_markup_and_escapes_stay_text(show):
    properties = {MARKUP: {"type": "string", "format": MARKUP}, "__proto__": {"type": "array"}}
    page = show([taking(MARKUP, MARKUP, **properties), {"name": MARKUP, "parameters": 3}])
    expect(names(page)).to_have_text([MARKUP.replace("\x1b", "\\u{1b}").replace("\u202e", "\\u{202e}")])
    expect(page.locator(".comparison")).to_contain_text("__proto__")
    expect(page.locator("#overall")).to_contain_text("unreadable-tool")
    assert (page.locator("img").count(), page.title()) == (0, "toolcast check")
    assert not set(page.locator("main").text_content()) & set("\x1b\u202e")


def test_the_policy_lets_nothing_load(show):
    page = show(TOOLS)
    blocked = page.evaluate(
        """new Promise(done => {
            addEventListener("securitypolicyviolation", event => done(event.effectiveDirective));
            new Image().src = "data:image/svg+xml,<svg/>";
        })"""
    )
    assert blocked == "img-src"
    page.close()
    page.trouble.clear()


def test_unchanged_lines_are_folded_and_can_be_opened(show):
    page = show([taking("wide", **{f"p{n}": {"type": "string"} for n in range(30)}, last={"type": "array"})])
    expect(page.locator(".comparison")).not_to_contain_text('"p7"')
    page.get_by_role("button", name="unchanged lines").press("Enter")
    expect(page.locator(".comparison")).to_contain_text('"p7"')


@pytest.mark.slow
def test_a_large_api_is_drawn_as_it_comes_into_view(show):
    page = show(shared("corpus/openapi/stripe.yaml"), providers=None)
    expect(page.locator("#count")).to_have_text("468 of 468")
    drawn = names(page).count()
    assert drawn < 150
    page.locator("#end").scroll_into_view_if_needed()
    expect(names(page).nth(drawn)).to_be_attached()
    page.locator(CHOSEN).press("Control+End")
    expect(names(page)).to_have_count(468)
    expect(page.locator(CHOSEN)).to_be_in_viewport()
    expect(page.locator("#detail h2")).to_contain_text(f"{names(page).last.text_content()} on ollama")


def test_a_small_screen_shows_whole_names_and_every_column(show):
    page = show([taking("PostCustomersCustomerBankAccountsIdVerify", "Act. " * 2000)], providers=None)
    clipped = "element => element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight + 1"
    for width in (1280, 1366, 1440):
        page.set_viewport_size({"width": width, "height": 800})
        assert not page.locator("#scroller").evaluate(clipped)
        assert not names(page).locator("span").evaluate(clipped)
    page.set_viewport_size({"width": 420, "height": 800})
    page.get_by_label("ollama: accepted").click()
    expect(names(page)).to_be_in_viewport(ratio=0.9)
