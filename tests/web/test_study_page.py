"""The study, served by the real command and driven in Chromium."""

import re
import shutil

from playwright.sync_api import expect
from studies import begin, choices, press, ready

from aspect_fsl.data.answer_store import AnswerStore

SHAPE = ["--aspects", "colour,size,side", "--questions", 6]


def test_two_participants_finish_across_a_kill_and_nothing_is_stored_twice(
    serve, new_page, fits, toys, trained, tmp_path
):
    name, answers = "<i>Anna</i> Weiß", tmp_path / "a.sqlite"
    words = ["study", toys, "--answers", answers, "--model", trained]
    address = serve(*words, *SHAPE, "--instruction", "<b>Take your time</b>")
    first, second = new_page(), new_page(has_touch=True)
    link = serve.link
    first.goto(link)
    expect(first.get_by_text("<b>Take your time</b>")).to_be_visible()
    fits(first, "study-welcome")
    begin(first, link, name)
    expect(first.locator(".count")).to_have_text(f"{name}: 0 of 6 answered")
    assert not re.search(
        r"\.png|small|large|colour", re.sub(r'base64,[^"]*', "", first.inner_html(".study"))
    )
    fits(first, "study")
    for key, answered in [("3", 1), ("5", 2), ("u", 1), ("0", 2)]:
        press(first, key, answered)

    begin(second, link, name.lower())
    second.get_by_role("button", name="No, I am someone else").click()
    ready(second)
    second.get_by_label("Option 2").tap()
    expect(second.locator(".count")).to_contain_text("(2): 1 of 6")
    assert second.locator(".options button:focus").count() == 0

    serve.kill()
    press(first, "1")
    expect(first.get_by_role("status")).to_contain_text("Not saved yet")
    serve(*words)
    assert serve.link == link
    overview = re.search(r"http://\S+", serve.process.stdout.readline())[0]
    expect(first.locator(".count")).to_contain_text("3 of 6")
    second.reload()
    expect(second.locator(".count")).to_contain_text("1 of 6")
    for page, start in [(first, 4), (second, 2)]:
        for answered in range(start, 7):
            press(page, "1", answered)
        expect(page.get_by_text("Thank you")).to_be_visible()
    store = AnswerStore(answers)
    assert choices(store) == {
        name: list(enumerate([2, None, 0, 0, 0, 0])),
        f"{name.lower()} (2)": list(enumerate([1, 0, 0, 0, 0, 0])),
    }

    second.get_by_role("button", name="Next participant").click()
    expect(second.get_by_label("Your name")).to_have_value("")
    second.goto(f"{address}overview")
    expect(second.get_by_role("alert").first).to_contain_text("by the link that the command")
    (second := new_page()).goto(overview)
    expect(second.get_by_role("row", name="Everyone")).to_contain_text("12")
    second.get_by_label("Instruction").fill("Be quick")
    second.get_by_role("button", name="Save").click()
    expect(second.get_by_text("Saved", exact=True)).to_be_visible()
    assert store.settings["instruction"] == "Be quick"
    fits(second, "overview")


def test_an_open_tab_says_when_its_answer_cannot_be_saved(serve, new_page, toys, tmp_path):
    folder = shutil.copytree(toys, tmp_path / "toys")
    first, second = (["study", folder, "--answers", tmp_path / name, *SHAPE] for name in "ab")
    address, page, other = serve(*first, "--id-parameter", "PID"), new_page(), new_page()
    for each in (page, other):
        each.goto(f"{serve.link}&PID=x17&SESSION=1")
        each.get_by_role("button", name="Start").click()
        if each is other:
            each.get_by_role("button", name="Yes, go on").click()
        expect(each.locator(".count")).to_contain_text("x17: 0 of 6")
    serve(*second)
    press(page, "1")
    expect(page.get_by_role("alert")).to_contain_text("for its own link")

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


def test_the_printed_overview_opens_with_a_password_and_its_edit_outlives_a_restart(
    serve, new_page, toys, tmp_path
):
    words = ["study", toys, "--answers", tmp_path / "a", *SHAPE, "--password", "sesame"]
    address = serve(*words, "--instruction", "From the flag")
    printed = re.search(r"http://\S+", serve.process.stdout.readline())[0]
    released = f"{address}static/overview.html#{printed.partition('#')[2]}"
    for link in (released, printed):
        page = new_page(http_credentials={"username": "", "password": "sesame"})
        page.goto(link)
        expect(page.get_by_text("Nobody has answered yet")).to_be_visible()
        expect(page.get_by_text("The curve appears")).to_be_visible()
        expect(page.get_by_label("Instruction")).to_have_value("From the flag")
    assert new_page().request.get(f"{address}overview/export").status == 401
    page.get_by_label("Instruction").fill("From the overview")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    serve(*words, "--instruction", "From the flag")
    page.goto(address)
    expect(page.get_by_text("From the overview")).to_be_visible()
