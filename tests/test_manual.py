"""The manual's snippets run as they are written."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from toys import toy

import aspect_fsl
from aspect_fsl import AspectCTMModel, Index
from aspect_fsl.model.traversals import TRAVERSALS
from aspect_fsl.web.explorer import service
from aspect_fsl.web.guard import Access
from aspect_fsl.web.opening import Opening
from aspect_fsl_cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "model_card.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL
    )


def run_page(page, command, skip=()):
    """Its shell lines that call aspect-fsl, and then its Python."""
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[0] == "aspect-fsl" and not set(skip) & set(words):
            command(*words[1:])
    exec("".join(blocks(page, "python")), {"__name__": "my_module"})


@pytest.fixture
def workplace(hub, random_backbone, worded, toys, tmp_path, monkeypatch):
    """The files that the manual speaks of. A tiny model stands in for the default, and runs are short."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "aspect_fsl.model.loading.default_model", lambda: AspectCTMModel.from_pretrained(worded)
    )
    monkeypatch.setattr("aspect_fsl.training.arguments.STEPS", 40)
    for name in ("cards", "photos"):
        Path(name).symlink_to(toys)
    for colour in ("red", "green", "blue"):
        shutil.copy(toy(toys, colour, "large"), f"{colour}.png")
    shutil.copy(toy(toys), "query.png")
    shutil.copy(toy(toys, "green", side="right"), "lime.png")
    Path("shop/images").mkdir(parents=True)
    rows = pd.read_csv(toys / "metadata.csv")[::3].assign(id=range(15970, 16030))
    for name, id in zip(rows.file_name, rows.id, strict=True):
        Image.open(toys / name).save(f"shop/images/{id}.jpg", quality=98)
    columns = {
        "id": rows.id,
        "gender": rows.side.map({"left": "Men", "right": "Women"}),
        "baseColour": rows.colour,
    }
    pd.DataFrame(columns).to_csv("shop/styles.csv", index=False)


@pytest.fixture
def labelled(workplace, toys):
    """The pictures that a page labels are in the folder."""
    Path("photos").unlink()
    shutil.copytree(toys / "images", "photos")
    for colour in ("red", "green", "blue"):
        shutil.copy(f"{colour}.png", "photos")
        Path("examples", colour).mkdir(parents=True)
        shutil.copy(f"{colour}.png", f"examples/{colour}")


def test_the_readme_and_the_search_page_run(labelled, trained, command, capsys):
    shutil.copytree(trained, "runs/cards")
    run_page("README.md", command)
    assert Path("hits.png").exists()
    run_page("docs/search.md", command, skip=["a.png", "tasks.jsonl", "--backbone"])
    assert "\ncolour\n" in capsys.readouterr().out


def test_the_pages_on_teaching_and_on_the_hub_run(labelled, command, hub):
    # The page reads a picture's values from its name.
    for colour in ("red", "green", "blue"):
        Path(f"photos/{colour}.png").unlink()
    aspect_fsl.build_index("photos", "photos-index")
    run_page("docs/teaching.md", command)
    assert {"kind", "grade", "similar", "defect"} < set(Index("photos-index").aspects())
    run_page("docs/hub.md", command)
    assert "aspects.safetensors" in hub.files("user/defects")


def test_the_page_on_the_whole_collection_runs(workplace, command):
    run_page("docs/whole-collection.md", command)
    assert (
        len(pd.read_parquet("alike.parquet")) == 5 * len(list(Path().glob("by-colour/*/*"))) == 900
    )
    assert len(list(Path("moodboard").iterdir())) == len(list(Path("hits").iterdir())) == 10


def test_the_page_on_aspects_runs(labelled, command):
    run_page("docs/aspects.md", command)
    Path("mine.toml").write_text(blocks("docs/aspects.md", "toml")[0])
    command(*shlex.split(blocks("docs/aspects.md", "text")[0])[1:])
    assert Path("overview.png").exists()
    assert Index("photos-index").aspects()["heel type"]["source"] == "vocabulary"


def test_the_page_on_evaluating_an_index_runs(workplace, command):
    index, evaluate = (
        shlex.split(line)[1:] for line in blocks("docs/evaluation.md", "sh")[0].splitlines()
    )
    command(*index)
    assert "baseColour: MAP" in command(*evaluate)


def test_the_page_for_a_catalogue_runs(workplace, command, capsys):
    run_page("docs/catalogue.md", command)
    assert "'gender': 'Women', 'baseColour': 'red'" in capsys.readouterr().out
    assert len(pd.read_csv("filled.csv")) == len(pd.read_parquet("vectors.parquet")) == 60


@pytest.mark.parametrize("store", ["folder", "postgres"])
def test_the_curl_examples_run_against_each_store(workplace, serve, command, request, store):
    command("index", "shop", "--table", "shop/styles.csv", "--output", place := "shop-index")
    if store == "postgres":
        command("copy", "shop-index", place := request.getfixturevalue("postgres").url + "#manual")
    address = serve("serve", place, "--write-token", "change-me")
    lines = "".join(blocks("docs/serving.md", "sh")[:2]).replace("http://127.0.0.1:8000/", address)
    answers = [subprocess.check_output(shlex.split(line)) for line in lines.splitlines()]
    assert {hit["row"]["gender"] for hit in json.loads(answers[0])["hits"]} == {"Women"}
    assert [hit["row"]["baseColour"] for hit in json.loads(answers[1])["hits"]] == ["red"] * 3
    assert json.loads(answers[-2])["predictions"][0]["label"] == "red"
    assert (Image.open("thumbnail.jpg").size, len(Index(place))) == ((32, 32), 60)


def test_the_page_for_researchers_runs(workplace, shapes, command, capsys, monkeypatch):
    Path("aspect-shapes").symlink_to(shapes)
    monkeypatch.setattr("aspect_fsl.model.traversals.TRAVERSALS", dict(TRAVERSALS))
    # .ci/check-install runs the demo.
    run_page("docs/extending.md", command, skip=["demo"])
    printed = capsys.readouterr().out
    assert "[{'index': 1," in printed
    assert "'deviation':" in printed
    assert "| loss | MultiSimilarityLoss |" in Path("runs/multi/README.md").read_text()


def test_the_reference_lists_every_command_name_and_route():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [each.callback.__name__ for each in app.registered_commands] + aspect_fsl.__all__
    names += [f"Index.{name}" for name in vars(Index) if not name.startswith("_")]
    paths = service(Opening(), Access()).openapi()["paths"]
    names += [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    assert [name for name in names if f"`{name}" not in reference] == []


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[-1].strip() in (ROOT / ".ci/run").read_text()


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
