"""In Chromium: each answer lands in its own person's record, and the page tells the truth about it."""

import csv
import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect
from studies import begin, choices, click, hold, new_store, press, ready, served

from aspect_fsl.study.virtual import simulate

pytestmark = pytest.mark.slow
SCREENS = {"wide": (1200, 800), "upright": (390, 750), "sideways": (750, 340), "small": (568, 260)}


@pytest.fixture
def address(store, catalog):
    with served(store, catalog) as found:
        yield found


@pytest.fixture
def anna(new_page, address):
    """A page on which Anna has answered one question."""
    begin(page := new_page(), address, "Anna")
    press(page, "1", 1)
    return page


def resume(page, address, name):
    begin(page, address, name)
    click(page, "Yes, go on")
    ready(page, name)
    return page


def second_tab(page):
    with page.expect_popup() as opened:
        page.evaluate("open(location.pathname, '_blank', 'noopener')")
    opened.value.wait_for_load_state()
    return resume(opened.value, None, "Anna")


def on_each_screen(page, name):
    """Gives each size in turn. Set SCREENSHOTS to a folder to keep a picture of each."""
    for screen, (width, height) in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        page.wait_for_function(f"() => innerWidth === {width} && innerHeight === {height}")
        page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{screen}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        yield screen


def test_a_second_anna_who_comes_back_finds_her_own_record(anna, new_page, address, store):
    begin(page := new_page(), address, "Anna")
    click(page, "No, I am someone else")
    expect(page.get_by_role("status")).to_contain_text("You are Anna (2)")
    press(page, "2", 1)
    press(page, "2", 2)
    begin(page := new_page(), address, "anna")
    expect(page.locator(".record")).to_contain_text(["Anna1 answer,", "Anna (2)2 answers,"])
    expect(page.get_by_role("button", name="Yes, go on")).to_have_count(0)
    list(on_each_screen(page, "namesakes"))
    click(page, "Anna (2)")
    press(page, "3", 3)
    anna.reload()
    press(anna, "1", 2)
    assert choices(store) == {"Anna": [(0, 0), (1, 0)], "Anna (2)": [(0, 1), (1, 1), (2, 2)]}


def test_a_copied_address_leads_into_no_record_unasked(anna, new_page, address, store):
    (page := new_page()).goto(anna.url)
    expect(page.get_by_label("Your name")).to_have_value("")
    page.goto(f"{address}?participant=Anna")
    click(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("already begun as Anna (1 answer,")
    page.reload()
    click(page, "Start")
    click(page, "No, I am someone else")
    begin(page, None, "Ben")
    press(page, "2", 1)
    assert "Anna" not in page.url
    assert choices(store) == {"Anna": [(0, 0)], "Ben": [(0, 1)]}


def test_ids_that_differ_in_case_are_two_people_who_each_resume(new_page, address, store):
    pages = {id: new_page() for id in ("aB3x", "Ab3X")}
    for key, (id, page) in zip("12", pages.items(), strict=True):
        page.goto(f"{address}?participant={id}")
        click(page, "Start")
        press(page, key, 1)
        page.reload()
        press(page, key, 2)
        (later := new_page()).goto(page.url)
        click(later, "Start")
        click(later, "Yes, go on")
        press(later, key, 3)
    assert choices(store) == {
        "aB3x": [(0, 0), (1, 0), (2, 0)],
        "Ab3X": [(0, 1), (1, 1), (2, 1)],
    }


def test_the_studys_address_and_the_back_button_lead_into_no_record_unasked(anna, address):
    begin(anna, address, "Ben")
    ready(anna, "Ben: 0 of")
    anna.go_back()
    expect(anna.get_by_text("You take part as Anna")).to_be_visible()
    click(anna, "Start")
    click(anna, "Yes, go on")
    ready(anna, "Anna: 1 of")
    # As when a browser brings the page back from memory.
    anna.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect(anna.get_by_text("You take part as Anna")).to_be_visible()
    anna.reload()
    expect(anna.get_by_label("Your name")).to_have_value("")


@pytest.mark.parametrize("fate", ["late", "lost", "unanswered"])
def test_handing_over_waits_for_the_last_answer_and_keeps_the_two_apart(anna, store, fate):
    request = hold(anna, "study/answer", lambda: press(anna, "2"))
    click(anna, "Hand over")
    expect(anna.get_by_text("Anna's last answer is still on its way")).to_be_visible()
    anna.keyboard.press("5")
    if fate == "unanswered":
        request.fetch()
    request.continue_() if fate == "late" else request.abort()
    begin(anna, None, "Ben")
    press(anna, "3", 1)
    anna.reload()
    ready(anna, "Ben: 1 of")
    assert choices(store) == {"Anna": [(0, 0), (1, 1)], "Ben": [(0, 2)]}


def test_a_reload_after_handing_over_is_not_the_one_who_left(anna):
    hold(anna, "study/answer", lambda: press(anna, "2"))
    click(anna, "Hand over")
    anna.reload()
    expect(anna.get_by_label("Your name")).to_have_value("")


def test_handing_over_ends_the_other_tabs_of_that_person(anna):
    other = second_tab(anna)
    click(anna, "Hand over")
    expect(other.get_by_label("Your name")).to_have_value("")


def test_a_stale_tab_says_that_its_answer_was_not_saved(anna, store):
    stale = second_tab(anna)
    press(anna, "2", 2)
    expect(anna.get_by_role("status")).to_have_text("Saved")
    press(stale, "3", 2)
    expect(stale.get_by_role("status")).to_contain_text("was not saved")
    list(on_each_screen(stale, "stale"))
    press(stale, "4", 3)
    expect(stale.get_by_role("status")).to_have_text("Saved")
    request = hold(anna, "study/answer", lambda: press(anna, "5"))
    click(anna, "Hand over")
    request.continue_()
    expect(anna.get_by_role("alert")).to_have_text("Anna's last answer was not saved.")
    assert choices(store) == {"Anna": [(0, 0), (1, 1), (2, 3)]}


def test_a_stale_tab_undoes_no_answer_that_it_has_not_seen(anna, new_page, address, store):
    stale = resume(new_page(), address, "Anna")
    press(anna, "u", 0)
    expect(anna.get_by_role("status")).to_have_text("Undone")
    press(anna, "2", 1)
    press(stale, "u")
    expect(stale.get_by_role("status")).to_contain_text("changed in another window")
    assert choices(store) == {"Anna": [(0, 1)]}


def test_an_answer_whose_reply_is_lost_is_saved_once_and_says_so(anna, store):
    request = hold(anna, "study/answer", lambda: press(anna, "2"))
    expect(anna.get_by_role("status")).to_have_text("Saving…")
    request.fetch()
    request.abort()
    ready(anna, "2 of 6")
    expect(anna.get_by_role("status")).to_have_text("Saved")
    assert choices(store) == {"Anna": [(0, 0), (1, 1)]}


def test_an_answer_that_arrives_after_a_reload_is_not_passed_off_as_the_next(anna, address, store):
    body = hold(anna, "study/answer", lambda: press(anna, "2")).request.post_data_json
    anna.reload()
    ready(anna, "1 of 6")
    anna.request.post(f"{address}study/answer", data=body)
    press(anna, "3", 2)
    expect(anna.get_by_role("status")).to_contain_text("was not saved")
    assert choices(store) == {"Anna": [(0, 0), (1, 1)]}


# Both taps bear the same time, however long the next question takes.
TAPS = """() => {
    window.taps = [0, 1].map(() => new MouseEvent("click", {bubbles: true, detail: 1}));
    dispatchEvent(new PointerEvent("pointerdown", {pointerType: "touch"}));
}"""


@pytest.mark.parametrize("by", ["mouse", "touch"])
def test_a_double_click_acts_once_though_the_next_question_is_there(anna, store, by):
    press(anna, "1", 2)
    for name, answered in [("Can't tell", 3), ("Undo", 2), ("Option 2", 3)]:
        button = anna.get_by_role("button", name=name)
        if by == "touch":
            anna.reload()
            ready(anna)
            anna.evaluate(TAPS)
        for count in (1, 2):
            if by == "touch":
                button.evaluate("(button) => button.dispatchEvent(taps.shift())")
            else:
                button.hover()
                anna.mouse.down(click_count=count)
                anna.mouse.up(click_count=count)
            ready(anna, f"{answered} of 6")
    assert choices(store) == {"Anna": [(0, 0), (1, 0), (2, 1)]}


@pytest.mark.parametrize(("form", "pictures"), [("match", 7), ("odd-one-out", 3)])
def test_no_label_covers_a_picture_on_any_screen(new_page, catalog, tmp_path, form, pictures):
    least = {"wide": 200, "upright": 140, "sideways": 110, "small": 70}
    with served(new_store(tmp_path / "a", catalog, form=form), catalog) as address:
        begin(page := new_page(), address, "Anna")
        press(page, "1", 1)
        for screen in on_each_screen(page, form):
            (board,), images, labels = (
                [each.bounding_box() for each in page.locator(selector).all()]
                for selector in (".board", ".board img", ".board span")
            )
            (side,) = {box[key] for box in images for key in ("width", "height")}
            assert (len(images), len(labels)) == (pictures, pictures)
            assert side >= least[screen]
            assert [shared_area(box, board) for box in images] == [side**2] * pictures
            assert not any(shared_area(box, label) for box in images for label in labels)


def shared_area(one, other):
    across, down = (
        min(one[start] + one[size], other[start] + other[size]) - max(one[start], other[start])
        for start, size in [("x", "width"), ("y", "height")]
    )
    return max(across, 0) * max(down, 0)


def test_the_overview_has_totals_and_refreshes_and_exports(new_page, catalog, tmp_path):
    simulate(store := new_store(tmp_path / "a.sqlite", catalog, 30), 30)
    with served(store, catalog) as address:
        (page := new_page()).goto(f"{address}overview#{store.settings['key']}")
        expect(page.get_by_text("Not counted here: 30 simulated answers")).to_be_visible()
        expect(page.get_by_text("6 simulated answers to random questions")).to_be_visible()
        page.get_by_label("Instruction").fill("Not yet saved")
        for number in range(30):
            store.record("=1+1 <b>Zoë</b>", number, 0, 2.0)
        store.record("Ben", 0, 0, 7200.0)
        click(page, "Refresh")
        expect(page.locator(".totals dd")).to_have_text(["2", "1", "31", "30"])
        expect(page.get_by_role("row", name="Ben").locator("td")).to_contain_text(
            ["Ben", "1 of 30", "0", "1.0"]
        )
        expect(page.get_by_text("7 answers to random questions")).to_be_visible()
        expect(page.get_by_label("Instruction")).to_have_value("Not yet saved")
        list(on_each_screen(page, "overview"))
        texts = {}
        for suffix in ("csv", "jsonl"):
            with page.expect_download() as download:
                click(page, f"Export {suffix}")
            assert download.value.suggested_filename == f"a.{suffix}"
            store.export(wanted := tmp_path / f"wanted.{suffix}")
            assert download.value.path().read_bytes() == wanted.read_bytes()
            texts[suffix] = wanted.read_text("utf-8-sig").splitlines()
    assert list(csv.DictReader(texts["csv"]))[30]["participant"] == "'=1+1 <b>Zoë</b>"
    assert json.loads(texts["jsonl"][30])["participant"] == "=1+1 <b>Zoë</b>"


def test_the_overview_says_saved_only_of_the_text_that_is(new_page, address, store):
    page, stale = new_page(), new_page()
    for each in (page, stale):
        each.goto(f"{address}overview#{store.settings['key']}")
        each.get_by_label("Instruction").fill("First" if each is page else "Other")
    status = page.locator("span[role=status]")
    request = hold(page, "overview/instruction", lambda: click(page, "Save"))
    page.get_by_label("Instruction").fill("Second")
    request.continue_()
    expect(page.get_by_role("button", name="Save")).to_be_enabled()
    expect(status).to_be_empty()
    click(page, "Save")
    expect(status).to_have_text("Saved")
    page.get_by_label("Instruction").fill("Third")
    expect(status).to_be_empty()
    click(stale, "Save")
    expect(stale.get_by_text("Not saved. It was changed elsewhere to “Second”")).to_be_visible()
    assert store.settings["instruction"] == "Second"
    click(stale, "Save")
    expect(stale.get_by_text("Saved", exact=True)).to_be_visible()
    assert store.settings["instruction"] == "Other"
