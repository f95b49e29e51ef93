"""The explorer, served by the real command and driven in Chromium."""

import shutil
from pathlib import Path

from fastapi.testclient import TestClient
from playwright.sync_api import expect
from toys import SIZES, toy

from aspect_fsl import Index
from aspect_fsl.encoding.cache import index_of

ODD = "<b>blue #1 ?&%20.png"


def names(locator):
    return locator.locator("img").evaluate_all("images => images.map(image => image.alt)")


def settled(page):
    page.wait_for_timeout(200)
    expect(page.locator("[aria-busy], main .waiting")).to_have_count(0)


def drop(page, target, *files):
    contents = [[Path(each).name, list(Path(each).read_bytes())] for each in files]
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        contents,
    )
    target.dispatch_event("drop", {"dataTransfer": transfer})


def test_a_folder_is_browsed_searched_taught_and_sorted(
    serve, new_page, fits, toys, worded, tmp_path
):
    folder, page = shutil.copytree(toys, tmp_path / "toys"), new_page()
    shutil.copy(toy(toys, "blue"), folder / ODD)
    page.goto(serve("app", folder, "--model", worded))
    expect(page.get_by_role("heading", name="181 pictures")).to_be_visible()
    assert page.locator("main img").count() < 100
    fits(page, "browse")
    page.get_by_label("side", exact=True).select_option("left")
    expect(page.get_by_role("heading", name="90 pictures")).to_be_visible()
    page.go_back()

    (folder / "images/blue-small-left-4-1.png").unlink()
    page.get_by_role("link", name=ODD).press("Enter")
    expect(page.get_by_role("heading", name=ODD)).to_be_visible()
    settled(page)
    assert {name[:4] for name in names(page.get_by_role("region", name="Alike in colour"))} == {
        "blue"
    }
    assert all("left" in name for name in names(page.get_by_role("region", name="Alike in side")))
    assert page.locator(".large img").evaluate("image => image.naturalWidth") == 32
    fits(page, "alike")

    page.get_by_role("link", name="Alike in colour: see more").click()
    hits, held = page.get_by_role("region", name="Hits"), []
    expect(hits.locator("img")).to_have_count(48)
    # The answer to the first of two quick changes comes last.
    page.route("**/search", lambda route: held.append(route), times=1)
    page.get_by_label("side", exact=True).last.fill("1")
    page.get_by_role("slider", name="colour").fill("0")
    expect(hits.get_by_role("heading")).to_have_text("Alike in side")
    held[0].continue_()
    settled(page)
    assert all("left" in name for name in names(hits))
    first = names(hits)[0]
    hits.get_by_role("button", name="Less like").first.click()
    expect(hits.get_by_role("heading")).to_contain_text("refined by 1 mark")
    assert first not in (refined := names(hits))
    page.get_by_label("Name to save it under").fill("Refined")
    page.get_by_role("button", name="Save").click()
    expect(hits.get_by_role("heading")).to_have_text("Alike in refined")
    assert names(hits) == refined
    page.go_back()
    expect(hits.get_by_role("heading")).to_contain_text("refined by 1 mark")
    page.go_back()
    expect(hits.get_by_role("heading")).to_have_text("Alike in side")

    page.get_by_role("link", name="Pick examples").click()
    for colour in ("red", "green", "blue"):
        page.get_by_label("colour", exact=True).select_option(colour)
        page.get_by_role("button", name=f"{colour}-large-left-0-0.png").click()
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_role("button", name="Done").click()
    page.reload()
    expect(hits.get_by_role("heading")).to_have_text("Alike in colour, read from your examples")
    fits(page, "hits")
    page.get_by_label("Name to save it under").fill("My hue")
    page.get_by_role("button", name="Save").click()
    expect(hits.get_by_role("heading")).to_have_text("Alike in my hue")
    index = Index(index_of(folder, str(worded)))
    assert index.aspects()["my hue"]["source"] == "saved"

    page.get_by_role("link", name="Piles").click()
    page.get_by_label("Sort by").select_option("side")
    expect(page.get_by_role("region", name="right")).to_contain_text("90 pictures")
    fits(page, "piles")
    moved = page.get_by_role("region", name="left").locator(".picture").first
    name = moved.get_attribute("title")
    moved.drag_to(page.get_by_role("region", name="right"))
    expect(page.get_by_role("region", name="right")).to_contain_text("91 pictures")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a table").click()
    assert f"{name},right," in download.value.path().read_text("utf-8")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("region", name="right")).to_contain_text("90 pictures")


def test_match_opens_with_samples_that_are_right_and_takes_dropped_files(
    serve, new_page, fits, trained, toys, tmp_path
):
    page = new_page(color_scheme="dark")
    page.goto(serve("app", "--model", trained) + "#view=match")
    candidates, examples = (
        page.get_by_role("region", name=name) for name in ("Candidates", "Examples")
    )
    expect(candidates).to_contain_text("Compared in colour.")
    fits(page, "match")
    drop(page, examples, *(toy(toys, size=size) for size in SIZES))
    expect(candidates).to_contain_text("Compared in size.")
    expect(examples.locator("img")).to_have_count(3)
    drop(page, page.get_by_role("region", name="Query"), toy(toys, "blue", "large"))
    expect(page.locator("#toast")).to_be_empty()
    settled(page)
    drop(page, candidates, toy(toys, "blue"), toy(toys, "red", "large"))
    expect(candidates.locator(".tile").nth(1)).to_contain_text("Best match")
    expect(candidates.locator("img")).to_have_count(2)
    drop(page, page.locator("body"), toys / "metadata.csv")
    expect(page.locator("#toast")).to_contain_text("metadata.csv: it is not a picture")


def test_off_the_loopback_with_no_password_it_is_read_only(built, monkeypatch, command):
    served = []
    monkeypatch.setattr("aspect_fsl.web.serving.listen", lambda *_: (None, "an address"))
    monkeypatch.setattr("aspect_fsl.web.serving.run", lambda app, _: served.append(TestClient(app)))
    for flags in ([], ["--password", "sesame"]):
        command("app", "--index", built / "index", "--host", "0.0.0.0", *flags)
    open_to_all, locked = served
    assert open_to_all.get("/rows").is_success
    assert open_to_all.delete("/aspects/none").status_code == 403
    assert locked.get("/rows").status_code == 401
    assert locked.delete("/aspects/none", auth=("", "sesame")).status_code == 404
