"""The user's work, focus and place stay, however late the server answers."""

import shutil

import pytest
from clients import resize
from explorers import QUERY, names
from playwright.sync_api import expect
from toys import toy

from aspect_fsl import build_index
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web.opening import Opening

RED, GREEN = "red-small-left-0-0.png", "green-small-left-0-0.png"


@pytest.fixture
def shop(explore, built, worded, tmp_path):
    """180 toys with a table."""
    return explore(shutil.copytree(built, tmp_path / "shop") / "index")


def marked(app):
    return names(app.page.locator(".marks"))


@pytest.mark.parametrize("width", [1200, 390])
def test_marks_during_a_search_move_nothing_and_all_count(app, width):
    resize(app.page, width, 1400)
    app.open(row="Alike in colour")
    first = app.found()[:3]
    buttons = [app.button(f"Less like {name}") for name in first]
    places = [each.bounding_box() for each in buttons]
    with app.delaying("search"):
        for place in places:
            app.page.mouse.dblclick(place["x"] + 9, place["y"] + 9)
            app.until_held()
            assert [each.bounding_box() for each in buttons] == places
    expect(app.heading).to_have_text("Alike in colour, refined by 3 marks")
    assert (marked(app), set(first) & set(app.found())) == (first, set())
    # What took the last one's place has the focus.
    expect(app.button(f"Less like {app.found()[2]}")).to_be_focused()


def test_a_late_answer_does_not_land(app):
    app.open()
    app.page.get_by_text("Mix aspects").click()
    app.page.route("**/search", lambda route: app.held.append(route), times=1)
    app.page.get_by_role("slider", name="colour").fill("1")
    app.until_held()
    app.page.get_by_role("slider", name="side").fill("1")
    app.page.get_by_role("slider", name="colour").fill("0")
    expect(app.heading).to_have_text("Alike in side")
    app.held.pop().fallback()
    assert all("left" in name for name in app.found()[:17])


def test_picks_outlast_cancel_words_and_other_ways(app):
    app.open()
    app.pick("Pick examples", RED, GREEN)
    app.press("Pick examples")
    app.tick(QUERY)
    app.press("Cancel")
    assert names(app.region("Show it with examples")) == [RED, GREEN]
    app.press("Pick examples")
    app.tick("blue-small-left-0-0.png")
    app.follow("Search")
    app.press("Pick examples")
    app.enter("Search in words", "red")
    app.tick("red-large-left-0-0.png")
    app.press("Done")
    expect(app.heading).to_contain_text("read from your examples")
    hits = app.found()
    app.enter("A name, or values", "left, right")
    app.chip("side", "Keep left")
    app.enter("Search in words", "green")
    app.open(row=None)
    assert len(names(app.region("Show it with examples"))) == 4
    app.press("Use these examples")
    assert app.found() == hits
    app.press("Use these values")
    expect(app.heading).to_have_text("Alike in being left or right")


def test_marks_go_along_on_a_walk_and_undo_brings_them_back_after_a_new_search(app):
    app.open(row="Alike in colour")
    app.mark("Less", 0, 1)
    made, hits = marked(app), app.found()
    app.follow(hits[0])
    assert (names(app.page.locator(".query")), marked(app)) == (hits[:1], made)
    app.enter("Search in words", "red")
    expect(app.toast).to_contain_text("without the last one's 2 marks")
    app.page.reload()
    app.press("Undo", "Undo")
    assert (app.found(), marked(app)) == (hits, made)
    app.press("Redo")
    app.page.go_back()
    expect(app.page.locator(".query img")).to_have_attribute("alt", QUERY)


def test_the_tabs_keep_filters_search_and_match(app, gallery):
    app.follow("blue, 12")
    app.open()
    app.mark("More", 0)
    hits = app.found()
    app.follow("Match")
    app.drop(app.region("Examples"), gallery / RED, gallery / GREEN)
    app.settle()
    own = app.region("Examples").locator("img").evaluate_all("all => all.map(each => each.src)")
    for tab in ("Overview", "Piles", "Duplicates", "Pictures"):
        app.follow(tab)
    expect(app.page.get_by_role("heading", name="12 pictures")).to_be_visible()
    app.follow("Search")
    assert app.found() == hits
    app.follow("Match")
    assert app.region("Examples").locator("img").evaluate_all("all => all.map(e => e.src)") == own


def test_match_takes_overlapping_drops_and_the_pictures_among_other_files(app, toys):
    app.follow("Match")
    examples = app.region("Examples")
    with app.delaying("explorer/uploads"):
        app.drop(examples, toy(toys, "red"))
        app.drop(examples, toys / "metadata.csv", toy(toys, "green"))
    expect(examples.locator("img")).to_have_count(2)
    expect(app.toast).to_contain_text("metadata.csv: it is not a picture")
    app.drop(examples, *(toy(toys, "blue", size) for size in ("small", "medium", "large")))
    expect(examples.locator("img")).to_have_count(5)
    app.press("Use only the new")
    expect(examples.locator("img")).to_have_count(3)
    app.press("Clear examples")
    expect(examples.locator("img")).to_have_count(0)


def test_a_range_keeps_what_is_typed_into_its_second_box(shop):
    shop.follow("Pictures")
    shop.press("Filters")
    with shop.delaying("rows?*"):
        shop.page.get_by_label("Price from").fill("10")
        shop.page.keyboard.press("Tab")
        shop.page.keyboard.type("2")
    shop.page.keyboard.type("0\n")
    expect(shop.page.get_by_role("heading", name="10 pictures")).to_be_visible()
    expect(shop.page.get_by_label("Price to", exact=True)).to_be_focused()


def test_only_the_pictures_in_sight_are_drawn_and_the_place_is_kept(shop):
    shop.follow("Pictures")
    assert shop.page.locator("main img").count() < 100
    shop.page.evaluate("scrollTo(0, 2000)")
    shop.page.locator('[data-place="120"] a').click()
    shop.settle()
    shop.press("Undo")
    expect(shop.page.locator('[data-place="120"]')).to_be_in_viewport()


def test_show_more_and_a_move_keep_the_place(shop):
    shop.open(row="Alike in colour")
    shop.button("Show more").scroll_into_view_if_needed()
    last = shop.hits.locator(".tile").nth(47)
    place = last.bounding_box()
    shop.press("Show more")
    assert (len(shop.found()), last.bounding_box()) == (144, place)

    shop.follow("Piles")
    shop.choose("Sort by", "colour (seen)")
    strip = shop.region("blue").locator(".strip")
    strip.get_by_role("button", name="Show more").scroll_into_view_if_needed()
    where = "strip => [strip.scrollLeft, scrollY]"
    place = strip.evaluate(where)
    strip.get_by_role("button", name="Show more").click()
    expect(strip.locator("img")).to_have_count(60)
    shop.tick(names(strip)[22])
    shop.press("Move to…", "red")
    expect(shop.region("blue")).to_contain_text("59 pictures")
    assert strip.evaluate(where) == place
    assert place[0] > 1000


def test_on_a_phone_the_sliders_stay_open_and_long_values_fit(app, fits):
    resize(app.page, 390, 800)
    app.open(row=None)
    app.page.get_by_role("button", name="More ways").click()
    app.page.get_by_text("Mix aspects").click()
    (slider := app.page.get_by_role("slider", name="side")).focus()
    place = slider.bounding_box()
    slider.press("End")
    expect(app.heading).to_have_text("Alike in side")
    assert slider.bounding_box() == place
    expect(slider).to_be_focused()
    values = ", ".join(f"{word} {'long' * 9}" for word in ("red", "green", "blue", "left", "right"))
    app.enter("A name, or values", values)
    fits(app.page, "values")
    app.follow("Piles")
    app.enter("Your own piles", values)
    app.enter("Name for these piles", values)
    fits(app.page, "typed-piles")
    app.follow("Overview")
    fits(app.page, "long-names")


def test_what_is_open_takes_in_the_pictures_that_are_read_later(explore, spoken, gallery, toys):
    opening = Opening(ServedIndex(gallery.parent / "index"))
    opening.progress["busy"] = True
    piles, rows = explore(opening), explore(opening)
    piles.follow("Piles")
    piles.choose("Sort by", "side")
    rows.open(row=None)
    for file in toys.glob("images/*-1-*.png"):
        shutil.copy(file, gallery)
    build_index(gallery, gallery.parent / "index")
    expect(piles.region("left")).to_contain_text("36 pictures")
    expect(rows.region("Alike overall").locator("img[alt$='-1-0.png']").first).to_be_visible()


def test_a_link_that_is_cut_or_made_up_still_opens(app):
    address = app.page.url.partition("#")[0]
    for link in ("view=hits&query=%22gone", "view=constructor&groups=[3]&box=[1]&task=7&where=[]"):
        app.page.goto("about:blank")
        app.page.goto(f"{address}#{link}")
        app.settle()
        expect(app.page.locator("main")).not_to_be_empty()
    app.page.goto(f'{address}#view=hits&query="{QUERY}"&aspect={{"side":1}}')
    expect(app.heading).to_have_text("Alike in side")


def test_a_search_that_fails_keeps_the_hits_and_can_be_tried_again(app):
    app.open(row="Alike in colour")
    before = app.found()
    app.page.route("**/search", lambda route: route.abort(), times=1)
    app.mark("Less", 0)
    expect(app.page.locator("#progress")).to_contain_text("The server does not answer")
    assert app.found() == before
    app.press("Try again")
    expect(app.heading).to_contain_text("1 mark")


def test_typed_text_and_the_selection_outlast_other_views_and_dialogs(app):
    app.open()
    app.page.get_by_label("Name to save it under").fill("half a na")
    app.pick("Pick examples", RED, GREEN)
    expect(app.page.get_by_label("Name to save it under")).to_have_value("half a na")
    app.tick(app.found()[0])
    app.press("Label…")
    app.dialog.get_by_text("A label serves").click()
    app.page.keyboard.press("Escape")
    expect(app.dialog).to_have_count(0)
    expect(app.button("1 selected")).to_be_visible()
