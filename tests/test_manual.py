"""The manual's snippets run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from toys import toy

from aspect_fsl.model.traversals import TRAVERSALS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "model_card.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL
    )


@pytest.fixture
def workplace(hub, random_backbone, toys, shapes, tmp_path, monkeypatch):
    """The files that the manual speaks of. The default backbone has random weights, and runs are short."""
    monkeypatch.chdir(tmp_path)
    Path("cards").symlink_to(toys)
    Path("aspect-shapes").symlink_to(shapes)
    for colour in ("red", "green", "blue"):
        shutil.copy(toy(toys, colour, "large"), f"{colour}.png")
    shutil.copy(toy(toys), "query.png")
    monkeypatch.setattr("aspect_fsl.training.arguments.STEPS", 40)


def test_the_readme_and_the_search_page_run(workplace, command, capsys):
    for line in "".join(blocks("README.md", "sh")[2:]).splitlines():
        command(*shlex.split(line)[1:])
    exec("".join(blocks("README.md", "python")), {})
    assert "[{'index': 1," in capsys.readouterr().out
    exec("".join(blocks("docs/search.md", "python")), {})
    assert "\ncolour\n" in capsys.readouterr().out
    assert all(Path(name).exists() for name in ("hits.png", "episode.png"))


def test_the_page_for_researchers_runs(workplace, capsys, monkeypatch):
    monkeypatch.setattr("aspect_fsl.model.traversals.TRAVERSALS", dict(TRAVERSALS))
    exec("".join(blocks("docs/extending.md", "python")), {"__name__": "my_module"})
    assert "'deviation':" in capsys.readouterr().out
    assert "| loss | MultiSimilarityLoss |" in Path("runs/multi/README.md").read_text()


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[1].strip() in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(
                r"^#+ (.*)", linked.read_text(encoding="utf-8").lower(), flags=re.MULTILINE
            )
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
