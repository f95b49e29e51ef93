"""What the explorer shows and does, in Chromium."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from explorers import QUERY, Explorer, check_ranking, names, running
from pictures import write_copies
from PIL import Image
from playwright.sync_api import expect
from towers import side_by_side
from toys import COLOURS, toy

from aspect_fsl import Index, build_index
from aspect_fsl.encoding.explorer_indexes import index_of
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web.opening import Opening

ODD = "<b>blue #1 ?&%20.png"
BOX_ON_PICTURE = """frame => {
    const [picture, box] = [...frame.children].map((each) => each.getBoundingClientRect());
    const [across, down] = [(x) => (x - picture.x) / picture.width, (y) => (y - picture.y) / picture.height];
    return [across(box.left), down(box.top), across(box.right), down(box.bottom)];
}"""


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*.*")}


def selected(app):
    return names(app.page.locator(".tile.selected"))


def test_from_a_bare_folder_to_a_part_in_another_colour_and_its_files(
    serve, new_page, fits, toys, worded, tmp_path
):
    (folder := tmp_path / "pairs").mkdir()
    for session in range(4):
        for pair in side_by_side(sorted(toys.glob("images/*"))):
            pair = [each.replace("-0-0", f"-{session}-0") for each in pair]
            pixels = np.hstack([Image.open(toys / f"images/{each}.png") for each in pair])
            Image.fromarray(pixels).save(folder / f"{'+'.join(pair)}.png")
    before, query = contents(folder), "red-large-left-0-0+blue-large-right-0-0.png"
    app = Explorer(page := new_page(permissions=["clipboard-read", "clipboard-write"]))
    serve("app", folder, "--model", worded)
    page.goto(serve.link)
    expect(page.get_by_role("heading", name="48 pictures")).to_be_visible()
    expect(page.locator("#progress")).to_be_empty()
    app.open(query, row=None)
    app.drag(0.01, 0.01, 0.5, 0.99)
    expect(page.get_by_role("button", name="colour red", exact=True)).to_be_visible()
    app.chip("colour", "green")
    expect(app.heading).to_have_text("This part, but green in colour")
    hits = app.found()
    assert any("green-large-left" in name for name in hits[:2])
    index = Index(index_of(folder, str(worded)))
    box = json.loads(page.evaluate("new URLSearchParams(location.hash).get('box')"))
    assert box == pytest.approx([0.01, 0.01, 0.5, 0.99], abs=0.01)
    found = index.search(query, box=box, change={"colour": "green"}, top_k=48)
    boxes = {each["file_name"]: each["box"] for each in found}
    for name, frame in zip(hits[:4], app.hits.locator(".frame").all(), strict=False):
        expect(frame).to_have_css("--ratio", "2")
        assert frame.evaluate(BOX_ON_PICTURE) == pytest.approx(boxes[name], abs=0.02)
    fits(page, "part")

    app.save("Green part")
    assert app.found() == hits
    check_ranking(index, query, "green part", hits)
    app.follow("Overview")
    app.follow("green part")
    assert app.found() == hits
    expect(page.locator(".query .box")).to_be_visible()

    app.tick(*hits[:2])
    with page.expect_download() as download:
        app.press("Download as a zip")
    with zipfile.ZipFile(download.value.path()) as archive:
        taken = {folder / name: archive.read(name) for name in archive.namelist()}
    assert taken == {folder / name: before[folder / name] for name in hits[:2]}
    app.press("Copy paths")
    expect(app.toast).to_contain_text("Copied 2 paths")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert list(map(Path, copied.splitlines())) == [folder / name for name in hits[:2]]
    assert contents(folder) == before


def test_it_opens_on_the_aspects_and_a_value_is_a_filter(app, fits):
    page = app.page
    for colour in COLOURS:
        shown = names(app.region("colour").get_by_role("link", name=f"{colour}, 12"))
        assert [name.split("-")[0] for name in shown] == [colour] * 4
    fits(page, "overview")
    app.follow("red, 12")
    assert {name[:3] for name in names(page.locator("main"))} == {"red"}
    fits(page, "pictures")
    app.follow("Overview")
    expect(app.region("side").get_by_role("link", name="left, 6")).to_be_visible()
    app.press("Remove colour: red")
    expect(page.get_by_role("heading", name="36 pictures")).to_be_visible()


def test_a_grid_shows_gaps_and_crowds(explore, gallery, worded, fits):
    for file in gallery.glob("green-*-left-*"):
        file.unlink()
    build_index(gallery, gallery.parent / "index", model=worded)
    app = explore(gallery.parent / "index")
    app.choose("Across", "colour")
    app.choose("Down", "side")
    rows = [row.locator("td").all_inner_texts() for row in app.page.locator("tbody tr").all()]
    assert rows == [["6", "6", "6"], ["6", "6", "none"]]
    fits(app.page, "grid")
    app.follow("red and left, 6")
    assert {*names(app.page.locator("main"))} == {e.name for e in gallery.glob("red-*-left-*")}


def test_a_picture_has_a_row_for_each_aspect_whatever_its_name(explore, gallery, worded, fits):
    shutil.copy(gallery / QUERY, gallery / ODD)
    build_index(gallery, gallery.parent / "index", model=worded)
    app = explore(gallery.parent / "index")
    app.open(ODD, row=None)
    assert {name[:4] for name in names(app.region("Alike in colour"))[:11]} == {"blue"}
    assert all("left" in name for name in names(app.region("Alike in side")))
    expect(app.page.locator(".query img")).to_have_js_property("naturalWidth", 32)
    fits(app.page, "rows")


def test_a_chip_keeps_or_changes_a_value_and_a_line_ends_the_hits_that_fit(app, fits):
    app.open(row=None)
    app.chip("side", "Keep left")
    app.chip("colour", "red")
    expect(app.heading).to_have_text("Alike in side, but red in colour")
    assert all(name.startswith("red") and "left" in name for name in app.found()[:6])
    app.chip("colour", "Anything but blue")
    assert not any(name.startswith("blue") for name in app.found()[:12])
    app.chip("side", "Never mind it")
    app.chip("colour", "Keep blue")
    below = names(app.hits.locator(".divide ~ .tile"))
    assert set(app.found()) - set(below) == {e for e in app.found() if e.startswith("blue")}
    expect(app.hits).to_contain_text("The hits below this line probably do not fit.")
    fits(app.page, "hits")


def test_a_name_shows_its_values_to_edit(app):
    app.open()
    app.enter("A name, or values", "color")
    values = app.page.get_by_role("group", name="Values", exact=True).locator(".token > span")
    expect(values).to_have_text(list(COLOURS))
    app.press("Remove green")
    expect(app.heading).to_have_text("Alike in being red or blue")
    app.enter("Add a value", "left")
    expect(values).to_have_text(["red", "blue", "left"])
    app.enter("A name, or values", "colur")
    expect(app.region("Say it in words").get_by_role("alert")).to_contain_text("colour")
    expect(app.heading).to_have_text("Alike in being red, blue or left")


def test_examples_that_could_mean_two_things_offer_both_until_groups_settle_it(app, fits):
    app.open()
    app.pick("Pick examples", "red-small-left-0-0.png", "green-small-right-0-0.png")
    offers = app.page.get_by_role("group", name="Readings")
    expect(offers).to_contain_text("Which is it?")
    fits(app.page, "readings")
    for aspect, value in {"side": "left", "colour": "blue"}.items():
        offers.get_by_role("button", name=aspect).click()
        assert all(value in name for name in app.found()[:11])
    app.choose("Group of red-small-left-0-0.png", "New group")
    app.choose("Group of green-small-right-0-0.png", "New group")
    app.pick("Pick more for Group 1", "blue-medium-left-0-0.png", "green-large-left-0-0.png")
    expect(app.hits).to_contain_text("It takes two groups of two")
    app.pick("Pick more for Group 2", "red-large-right-0-0.png", "blue-small-right-0-0.png")
    expect(app.heading).to_have_text("Alike in side, read from your groups")
    expect(offers).to_have_count(0)


def test_the_keyboard_selects_labels_and_draws_a_box(app, spoken):
    page = app.page
    app.follow("Pictures")
    every = names(page.locator("main"))
    page.locator("a.picture").first.focus()
    for key in ("Space", "ArrowRight", "ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(app.button("4 selected")).to_be_visible()
    assert selected(app) == (chosen := [every[0], *every[2:5]])
    page.keyboard.press("Control+a")
    expect(app.button("36 selected")).to_be_visible()
    page.keyboard.press("Escape")
    for count in (36, 4):
        page.keyboard.press("Control+z")
        expect(app.button(f"{count} selected")).to_be_visible()

    for key in ("b", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Shortlist\nyes\n")
    expect(app.toast).to_contain_text("Labelled 4 pictures “yes” in Shortlist")
    assert [each["file_name"] for each in spoken.rows(where={"shortlist": "yes"})] == chosen
    app.follow("Overview")
    expect(app.region("Shortlist").get_by_role("link", name="yes, 4")).to_be_visible()
    app.region("Shortlist").get_by_role("link", name="Correct it").click()
    expect(app.region("yes")).to_contain_text("4 pictures")

    app.open()
    page.locator(".query .frame").focus()
    for key in ("Enter", "ArrowLeft", "Shift+ArrowDown"):
        page.keyboard.press(key)
    expect(app.heading).to_have_text("This part")
    assert page.evaluate("new URLSearchParams(location.hash).get('box')") == "[0.2,0.25,0.7,0.8]"


def test_many_pictures_move_between_piles_at_once(app, spoken, fits):
    app.follow("Piles")
    app.choose("Sort by", "side")
    left, right = app.region("left"), app.region("right")
    moved = names(left)[:3]
    app.tick(moved[0])
    left.get_by_label(f"Select {moved[2]}").click(modifiers=["Shift"])
    expect(app.button("3 selected")).to_be_visible()
    fits(app.page, "piles")
    for move in (
        lambda: app.press("Move to…", "right"),
        lambda: left.get_by_role("link", name=moved[1]).drag_to(right.get_by_role("heading")),
    ):
        move()
        expect(app.region("Labelled").locator("img")).to_have_count(3)
        given = spoken.label("side").query("given")
        assert (set(given.file_name), set(given.value)) == (set(moved), {"right"})
        with app.page.expect_download() as download:
            app.press("Download as a table")
        assert f"{moved[0]},right," in download.value.path().read_text("utf-8")
        app.press("Undo")
        assert (spoken.aspects()["side"]["source"], selected(app)) == ("built-in", moved)


def test_a_picture_can_be_said_to_have_no_value(app, spoken):
    app.follow("Piles")
    app.choose("Sort by", "side")
    app.tick(moved := names(app.region("left"))[0])
    app.press("Move to…", "Does not apply")
    expect(app.region("Labelled")).to_contain_text("does not apply")
    given = spoken.label("side").query("given")
    assert (given.file_name.tolist(), given.value.tolist()) == ([moved], [""])


def test_after_a_move_by_keyboard_the_focus_is_back_in_the_pile(app):
    app.follow("Piles")
    app.choose("Sort by", "side")
    (pictures := app.region("right").locator("a.picture")).nth(3).focus()
    for key in ("Space", "b", "Enter"):
        app.page.keyboard.press(key)
    app.dialog.get_by_role("button", name="left").press("Enter")
    expect(app.toast).to_contain_text("Labelled 1 picture “left”")
    app.settle()
    expect(pictures.nth(3)).to_be_focused()


@pytest.mark.slow
def test_a_read_only_page_offers_nothing_that_it_would_refuse(new_page, spoken, gallery):
    with running(Opening(ServedIndex(gallery.parent / "index")), writable=False) as address:
        (app := Explorer(new_page())).page.goto(address)
        app.open()
        app.tick(app.found()[0])
        expect(app.page.locator("#bar button")).to_have_text(["1 selected", "Copy paths", "Clear"])
        expect(app.button("Save")).to_have_count(0)


def test_duplicates_lie_side_by_side(explore, gallery, worded, fits):
    shutil.copy(gallery / QUERY, gallery / f"copy of {QUERY}")
    index = build_index(gallery, gallery.parent / "index", model=worded)
    app = explore(gallery.parent / "index")
    app.follow("Duplicates")
    sets = [names(each) for each in app.page.locator(".sets > section").all()]
    assert sets == index.duplicates()
    expect(copies := app.region(f"Copies of {sets[0][0]}")).to_contain_text("Best copy")
    fits(app.page, "duplicates")
    copies.get_by_role("button", name="Compare").click()
    assert names(app.dialog) == sets[0]
    app.press("Close")
    app.page.get_by_role("button", name="spare cop").click()
    assert selected(app) == [name for each in sets for name in each[1:]]
    assert f"copy of {QUERY}" in selected(app)


def test_a_stamped_picture_is_shown_on_request_with_its_box_and_is_not_spare(
    explore, worded, fits, tmp_path
):
    copy, stamp = write_copies(tmp_path / "photos", 3, 0, ["resized", "stamped"])
    build_index(tmp_path / "photos", tmp_path / "index", model=worded)
    app = explore(tmp_path / "index")
    app.follow("Duplicates")
    expect(app.page.locator(".sets > section")).to_have_count(1)
    app.page.get_by_label("differ in a part").check()
    expect(app.region(f"Copies of {stamp[0]}").locator(".box")).to_have_count(1)
    fits(app.page, "duplicates-edited")
    app.page.get_by_role("button", name="spare cop").click()
    assert selected(app) == copy[1:]


def test_without_a_clipboard_the_paths_are_shown(explore, gallery, worded):
    (gallery / "link.png").symlink_to(gallery / QUERY)
    build_index(gallery, gallery.parent / "index", model=worded)
    app = explore(gallery.parent / "index")
    app.follow("Pictures")
    app.page.evaluate("delete Navigator.prototype.clipboard")
    app.tick("link.png")
    app.press("Copy paths")
    # Its target would be the wrong file to delete.
    expect(app.page.get_by_label("Paths", exact=True)).to_have_value(str(gallery / "link.png"))


def test_match_opens_with_samples_that_are_right(serve, new_page, fits, trained, toys):
    app = Explorer(page := new_page(color_scheme="dark"))
    serve("app", "--model", trained)
    page.goto(f"{serve.link}#view=match")
    expect(candidates := app.region("Candidates")).to_contain_text("Compared in colour.")
    fits(page, "match")
    sizes = [toy(toys, size=size) for size in ("small", "medium", "large")]
    app.drop(app.region("Examples"), *sizes)
    expect(candidates).to_contain_text("Compared in size.")
    app.drop(app.region("Query"), toy(toys, "blue", "large"))
    app.drop(candidates, toy(toys, "blue"), toy(toys, "red", "large"))
    expect(candidates.locator("img")).to_have_count(2)
    expect(candidates.locator(".tile").nth(1)).to_contain_text("Best match")
