"""Save keeps what is on the screen, and replaces nothing unasked."""

import json
from urllib.parse import parse_qsl, urlencode

import pytest
from explorers import QUERY, Explorer, check_ranking
from playwright.sync_api import expect

from aspect_fsl.model.fits import LOOKS

EXAMPLES = [f"{colour}-small-right-0-0.png" for colour in ("red", "green", "blue")]


def marks(app):
    app.mark("More", 1, 20)
    app.mark("Less", 0, 2)


def sliders(app):
    app.page.get_by_text("Mix aspects").click()
    for name, weight in {"colour": "0.3", "side": "1"}.items():
        app.page.get_by_role("slider", name=name).fill(weight)


def name(app):
    app.enter("A name, or values", "color")
    expect(app.heading).to_have_text("Alike in colour")


def groups(app):
    for side in ("left", "right"):
        app.pick("Pick a group", f"red-small-{side}-0-0.png", f"green-large-{side}-0-0.png")


def filtered(app):
    app.press("Filters")
    app.choose("side", "right")


def dropped_query(app, gallery):
    app.drop(app.page.locator("body"), gallery / "red-small-right-0-1.png")
    app.follow("Alike overall: see more and refine")


def dropped_examples(app, gallery):
    app.drop(
        app.region("Show it with examples").locator("div").first,
        *(gallery / each for each in EXAMPLES),
    )
    expect(app.heading).to_contain_text("read from your examples")


def saved(app):
    app.save("first")
    app.follow("Overview")
    app.follow("first")


STEPS = {
    "marks": marks,
    "likes": lambda app: app.mark("More", 15, 20),
    "dislikes": lambda app: app.mark("Less", 0, 1),
    "kept": lambda app: app.chip("colour", "Keep blue"),
    "side": lambda app: app.chip("side", "Keep left"),
    "sliders": sliders,
    "name": name,
    "edited": lambda app: app.press("Remove green"),
    "values": lambda app: app.enter("A name, or values", "left, right"),
    "examples": lambda app: app.pick("Pick examples", *EXAMPLES),
    "groups": groups,
    "box": lambda app: app.drag(0.05, 0.05, 0.6, 0.9),
    "change": lambda app: app.chip("colour", "red"),
    "differ": lambda app: app.chip("colour", "Anything but blue"),
    "words": lambda app: app.enter("Search in words", "red"),
    "filter": filtered,
    "saved": saved,
}
WAYS = """marks; likes; dislikes; kept marks; sliders; sliders marks; name; name edited; values marks;
examples; examples marks; groups; groups marks; box; box change marks; side change; differ; words;
words marks; kept filter; kept marks saved likes; box saved change; dropped_query marks;
dropped_examples"""


@pytest.mark.parametrize("way", [each.strip() for each in WAYS.split(";")])
def test_the_hits_are_the_same_before_and_after_save(app, new_page, gallery, spoken, way):
    dropped = {"dropped_query": dropped_query, "dropped_examples": dropped_examples}
    app.open()
    plain = app.found()
    for step in way.split():
        dropped[step](app, gallery) if step in dropped else STEPS[step](app)
    before, title = app.found(), app.heading.inner_text()
    assert before != plain
    app.save("Größe")
    expect(app.toast).to_contain_text("Saved as “grösse”")
    assert (app.found(), app.heading.inner_text()) == (before, title)
    # In another tab, by the name alone.
    address, _, state = app.page.url.partition("#")
    asked = {key: each for key, each in parse_qsl(state) if key in ("view", "query")}
    again = Explorer(app.page.context.new_page())
    again.page.goto(f"{address}#{urlencode(asked | {'aspect': json.dumps({'grösse': 1})})}")
    expect(again.heading).to_contain_text("grösse")
    assert again.found() == before
    if "dropped_query" not in way:
        query = None if "words" in way else QUERY
        check_ranking(spoken, query, "Größe", before)
    app.press("Undo")
    assert (app.found(), app.heading.inner_text()) == (before, title)
    assert "grösse" not in spoken.aspects()


def test_the_name_does_not_change_the_hits_and_one_that_is_taken_is_asked_for(app, spoken):
    app.open()
    marks(app)
    before = app.found()
    app.save("Color")
    expect(app.dialog).to_contain_text("“Color” is the name of a built-in aspect")
    app.press("Cancel")
    assert "color" not in spoken.aspects()
    app.save("side")
    app.press("Replace it")
    assert (app.found(), spoken.aspects()["side"]["source"]) == (before, "saved")
    app.press("Undo")
    assert spoken.aspects()["side"]["source"] == "built-in"


def test_replacing_and_deleting_are_asked_for_and_can_be_undone(app, spoken):
    spoken.define("Größe", aspect="side")
    old = spoken.search(QUERY, aspect="Größe")
    app.page.reload()
    app.open(row="Alike in colour")
    app.save("GRÖSSE")
    expect(app.dialog).to_contain_text("You have saved “grösse” already")
    app.press("Replace it")
    new = spoken.search(QUERY, aspect="Größe")
    assert new != old
    app.page.get_by_text("Mix aspects").click()
    expect(app.page.get_by_role("slider", name="grösse")).to_have_count(1)
    app.follow("Overview")
    app.press("Delete “grösse”", "Delete")
    assert "grösse" not in spoken.aspects()
    for buttons, hits in [(["Undo"], new), (["Undo", "Undo"], old), (["Redo"], new)]:
        app.press(*buttons)
        assert spoken.search(QUERY, aspect="Größe") == hits


def test_a_mark_that_is_made_while_saving_stays(app, spoken):
    app.open(row="Alike in colour")
    before = app.found()
    with app.delaying("explorer/save"):
        app.page.get_by_label("Name to save it under").fill("mine")
        app.button("Save").dblclick()
        app.button(f"Less like {before[0]}").click()
        expect(app.toast).to_have_text("Working…")
    expect(app.heading).to_have_text("Alike in colour, refined by 1 mark")
    expect(app.dialog).to_have_count(0)
    check_ranking(spoken, QUERY, "mine", before)


def test_a_save_that_fails_says_so_and_loses_nothing(app, spoken):
    app.open()
    app.chip("colour", "red")
    before = app.found()
    app.save("colour")
    expect(app.toast).to_contain_text("Not saved. This search changes colour")
    app.page.route("**/explorer/save", lambda route: route.abort())
    app.save("mine")
    expect(app.toast).to_contain_text("Not saved. The server does not answer")
    expect(app.page.get_by_label("Name to save it under")).to_have_value("mine")
    assert app.found() == before
    assert "saved" not in {each["source"] for each in spoken.aspects().values()}


def test_typed_piles_are_saved_only_when_they_are_named(app, spoken):
    app.follow("Piles")
    long = "a picture of something " * 4
    for ends in (["left", "right"], ["red", "blue"]):
        app.enter("Your own piles", ", ".join(long + each for each in ends))
        titles = app.page.locator("main h2").all_inner_texts()
        assert {each.split()[-1] for each in titles} == set(ends)
    app.enter("Your own piles", "rde, bleu")
    expect(app.page.locator("main .warning")).to_be_visible()
    assert set(spoken.aspects()) == {"colour", "side", *LOOKS}
    app.enter("Your own piles", "left, right")
    before = app.page.locator("main section").all_inner_texts()
    app.enter("Name for these piles", "wall")
    assert spoken.aspects()["wall"]["values"] == ["left", "right"]
    assert app.page.locator("main section").all_inner_texts() == before
    app.press("Delete “wall”", "Delete")
    assert "wall" not in spoken.aspects()


def test_a_name_that_the_search_uses_can_be_taken_without_changing_the_hits(app):
    app.open()
    sliders(app)
    before = app.found()
    app.save("Side")
    app.press("Replace it")
    assert app.found() == before


def test_deleting_names_the_searches_that_rely_on_it(app, spoken):
    spoken.define("wall", values=["left", "right"])
    spoken.define("lefties", query=QUERY, aspect="colour", where={"wall": "left"})
    app.page.reload()
    app.press("Delete “wall”")
    expect(app.dialog).to_contain_text("may stop working: “lefties”")


def test_a_step_during_a_slow_undo_loses_nothing(app, spoken):
    app.open(row="Alike in colour")
    marks(app)
    before = app.found()
    app.save("mine")
    with app.delaying("explorer/steps"):
        app.button("Undo").click()
        app.tick(before[0])
    assert (app.found(), "mine" in spoken.aspects()) == (before, False)
    app.press("Undo", "Undo")
    expect(app.heading).to_contain_text("4 marks")
