"""The study, served by the real command and driven in Chromium."""

import re
import shutil

from clients import resize
from playwright.sync_api import expect

from aspect_fsl.data.answer_store import AnswerStore

SHAPE = ["--aspects", "colour,size,side", "--questions", 6]


def begin(page, address, name):
    page.goto(address)
    page.get_by_label("Your name").fill(name)
    page.get_by_role("button", name="Start").click()


def press(page, key, answered=None):
    page.wait_for_timeout(250)
    page.keyboard.press(key)
    if answered is not None:
        expect(page.locator(".count")).to_contain_text(f": {answered} of")


def test_two_participants_finish_across_a_kill_and_nothing_is_stored_twice(
    serve, new_page, fits, toys, trained, tmp_path
):
    name, answers = "<i>Anna</i> Weiß", tmp_path / "a.sqlite"
    words = ["study", toys, "--answers", answers, "--model", trained]
    address = serve(*words, *SHAPE, "--instruction", "<b>Take your time</b>")
    first, second = new_page(), new_page(has_touch=True)
    first.goto(address)
    expect(first.get_by_text("<b>Take your time</b>")).to_be_visible()
    fits(first, "study-welcome")
    begin(first, address, name)
    expect(first.locator(".count")).to_have_text(f"{name}: 0 of 6 answered")
    assert not re.search(
        r"\.png|small|large|colour", re.sub(r'base64,[^"]*', "", first.inner_html(".study"))
    )
    fits(first, "study")
    for width, height, least in [(800, 900, 180), (390, 750, 140), (750, 340, 110)]:
        resize(first, width, height)
        boxes = [each.bounding_box() for each in first.locator(".options button, .query").all()]
        (side,) = {box[key] for box in boxes for key in ("width", "height")}
        assert side >= least
        assert all(box["x"] + side <= width and box["y"] + side <= height for box in boxes)
    for key, answered in [("3", 1), ("5", 2), ("u", 1), ("0", 2)]:
        press(first, key, answered)

    begin(second, address, name.lower())
    second.get_by_role("button", name="No, I am someone else").click()
    second.wait_for_timeout(400)
    second.get_by_label("Option 2").tap()
    expect(second.locator(".count")).to_contain_text("(2): 1 of 6")
    assert second.locator(".options button:focus").count() == 0

    serve.kill()
    press(first, "1")
    expect(first.get_by_role("status")).to_contain_text("Not saved yet")
    serve(*words)
    expect(first.locator(".count")).to_contain_text("3 of 6")
    second.reload()
    expect(second.locator(".count")).to_contain_text("1 of 6")
    for page, start in [(first, 4), (second, 2)]:
        for answered in range(start, 7):
            press(page, "1", answered)
        expect(page.get_by_text("Thank you")).to_be_visible()
    store, chosen = AnswerStore(answers), {}
    for each in store.answers():
        place = None if each["chosen"] is None else each["shown"].index(each["chosen"])
        chosen.setdefault(each["participant"], []).append((each["question"], place))
    assert chosen == {
        name: list(enumerate([2, None, 0, 0, 0, 0])),
        f"{name.lower()} (2)": list(enumerate([1, 0, 0, 0, 0, 0])),
    }

    second.get_by_role("button", name="Next participant").click()
    expect(second.get_by_label("Your name")).to_have_value("")
    assert second.request.get(f"{address}overview/answers").status == 403
    second.goto(f"{address}static/overview.html#{store.settings['key']}")
    expect(second.get_by_role("row", name="Everyone")).to_contain_text("12")
    second.get_by_label("Instruction").fill("Be quick")
    second.get_by_role("button", name="Save").click()
    expect(second.get_by_text("Saved")).to_be_visible()
    assert store.settings["instruction"] == "Be quick"
    fits(second, "overview")


def test_an_open_tab_says_when_its_answer_cannot_be_saved(serve, new_page, toys, tmp_path):
    folder = shutil.copytree(toys, tmp_path / "toys")
    first, second = (["study", folder, "--answers", tmp_path / name, *SHAPE] for name in "ab")
    address, page, other = serve(*first, "--id-parameter", "PID"), new_page(), new_page()
    for each in (page, other):
        each.goto(f"{address}?PID=x17&SESSION=1")
        each.get_by_role("button", name="Start").click()
        expect(each.locator(".count")).to_contain_text("x17: 0 of 6")
    serve(*second)
    press(page, "1")
    expect(page.get_by_role("alert")).to_contain_text("no longer running")

    store = AnswerStore(tmp_path / "a")
    (folder / store.images[gone := store.questions[0].query][0]).unlink()
    serve(*first, "--password", "sesame")
    press(other, "1")
    expect(other.get_by_role("alert")).to_contain_text("asks for a password")
    assert store.answers() == AnswerStore(tmp_path / "b").answers() == []
    begin(known := new_page(http_credentials={"username": "", "password": "sesame"}), address, "b")
    expect(known.locator(".count")).to_contain_text(
        f"0 of {sum(gone not in each.images for each in store.questions)}"
    )
