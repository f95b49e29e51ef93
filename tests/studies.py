"""A study served from this process, and what a participant does with its page."""

from playwright.sync_api import expect
from servers import in_a_thread
from toys import small_model

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.study_pictures import locate
from aspect_fsl.study.learning import QuickLearner
from aspect_fsl.study.questions import make_questions
from aspect_fsl.web.guard import Access
from aspect_fsl.web.study import study_app

ASPECTS = ["colour", "size", "side"]


def new_store(path, catalog, count=6, form=None):
    return AnswerStore.create(path, catalog, make_questions(catalog, count, form, ASPECTS))


def app_of(store, catalog):
    learner = QuickLearner(store, catalog, locate(store, catalog), small_model)
    return study_app(learner, Access(), "participant")


def served(store, catalog):
    return in_a_thread(app_of(store, catalog))


def choices(store):
    """Each participant's questions, with the place that they chose."""
    found = {}
    for each in store.answers():
        place = None if each["chosen"] is None else each["shown"].index(each["chosen"])
        found.setdefault(each["participant"], []).append((each["question"], place))
    return found


def click(page, name):
    page.get_by_role("button", name=name).click()


def begin(page, address, name):
    if address:
        page.goto(address)
    page.get_by_label("Your name").fill(name)
    click(page, "Start")


def ready(page, count=""):
    expect(page.locator("[data-state=ready] .count")).to_contain_text(count)


def press(page, key, answered=None):
    ready(page)
    page.keyboard.press(key)
    if answered is not None:
        ready(page, f": {answered} of")


def hold(page, path, act):
    """Do something, and keep back the request that it makes. Returns that request's route."""
    held = []

    def keep(route):
        route.fallback() if held else held.append(route)

    page.route(f"**/{path}", keep)
    with page.expect_request(f"**/{path}"):
        act()
    while not held:
        # Playwright calls handlers only while it is waited for.
        page.evaluate("0")
    return held[0]
