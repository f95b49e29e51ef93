"""A client of the service, in this process, and what tests do with a browser's page."""

from fastapi.testclient import TestClient

from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web.explorer import service
from aspect_fsl.web.guard import Access
from aspect_fsl.web.opening import Opening

QUERY = "images/blue-large-left-0-0.png"
WRITE = {"Authorization": "Bearer write"}


def client_of(place, prepared=False, **access):
    index = ServedIndex(place)
    if prepared:
        index.prepare()
    app = service(Opening(index), Access(**{"write_token": "write"} | access))
    return TestClient(app, "http://127.0.0.1")


def resize(page, width, height):
    """A page hears of its new size before it draws the next frame."""
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_timeout(100)
