"""The explorer's real service in a thread, and what a user does on its page."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect
from servers import in_a_thread, wait_until

from aspect_fsl.web.explorer import service
from aspect_fsl.web.guard import Access

QUERY = "blue-large-left-0-0.png"


@contextmanager
def running(opening, **given):
    """As `app` serves it. Gives the address with its token."""
    access = Access(**{"token": "secret", "writable": True, "in_address": True} | given)
    with in_a_thread(service(opening, access)) as address:
        yield address + access.query


def names(locator):
    return locator.locator("img").evaluate_all("images => images.map(image => image.alt)")


def check_ranking(index, query, aspect, shown):
    """The service has other threads than this index, whose sums may swap two hits that nearly tie."""
    hits = index.search(query, aspect=aspect, top_k=48, exclude_query=True)
    distances = {each["file_name"]: each["distance"] for each in hits}
    assert [distances[name] for name in shown] == pytest.approx(
        list(distances.values()), rel=5e-3, abs=1e-3
    )


class Explorer:
    """Each action waits until the page has all that it asked for."""

    def __init__(self, page):
        self.page, self.held = page, []
        self.hits, self.toast = self.region("Hits"), page.locator("#toast")
        self.heading, self.dialog = self.hits.get_by_role("heading"), page.get_by_role("dialog")

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def settle(self):
        expect(self.page.locator("body[data-busy]")).to_have_count(0)

    def press(self, *buttons):
        for name in buttons:
            self.button(name).click()
            self.settle()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()
        self.settle()

    def choose(self, menu, option):
        self.page.get_by_role("combobox", name=menu, exact=True).select_option(label=option)
        self.settle()

    def enter(self, label, text):
        (box := self.page.get_by_label(label)).fill(text)
        box.press("Enter")
        self.settle()

    def open(self, query=QUERY, row="Alike overall"):
        self.follow("Pictures")
        self.follow(query)
        if row:
            self.follow(f"{row}: see more and refine")

    def found(self):
        self.settle()
        return names(self.hits.locator(".grid"))

    def tick(self, *pictures):
        for name in pictures:
            self.page.get_by_label(f"Select {name}", exact=True).first.check()

    def pick(self, button, *pictures):
        self.press(button)
        self.tick(*pictures)
        self.press("Done")

    def mark(self, word, *places):
        shown = self.found()
        self.press(*(f"{word} like {shown[place]}" for place in places))

    def chip(self, aspect, choice):
        self.page.locator(".chip", has_text=re.compile(f"^{aspect}")).click()
        self.press(choice)

    def drag(self, left, top, right, bottom):
        frame, mouse = self.page.locator(".query .frame"), self.page.mouse
        frame.scroll_into_view_if_needed()
        # It has its shape once the picture is there.
        self.page.wait_for_function(
            "() => document.querySelector('.query .frame').style.getPropertyValue('--ratio')"
        )
        x, y, width, height = map(frame.bounding_box().get, ("x", "y", "width", "height"))
        mouse.move(x + left * width, y + top * height)
        mouse.down()
        mouse.move(x + right * width, y + bottom * height, steps=3)
        mouse.up()
        self.settle()

    def save(self, name):
        self.enter("Name to save it under", name)

    def drop(self, target, *files):
        contents = [[Path(each).name, list(Path(each).read_bytes())] for each in files]
        transfer = self.page.evaluate_handle(
            """files => {
                const transfer = new DataTransfer();
                for (const [name, bytes] of files)
                    transfer.items.add(new File([new Uint8Array(bytes)], name));
                return transfer;
            }""",
            contents,
        )
        target.dispatch_event("drop", {"dataTransfer": transfer})

    @contextmanager
    def delaying(self, route):
        """Requests to it wait until the end, and then go on, the last one first."""
        held, is_holding = self.held, True
        self.page.route(
            f"**/{route}", lambda each: held.append(each) if is_holding else each.fallback()
        )
        yield
        self.until_held()
        is_holding = False
        while held:
            held.pop().fallback()
        self.settle()

    def until_held(self):
        wait_until(lambda: self.page.wait_for_timeout(10) or self.held)
