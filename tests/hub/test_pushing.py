import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from toys import QUICK, QUICK_FLAGS
from visitors import fresh_process, snippets

from aspect_fsl import AspectCTMModel, InputError, train
from aspect_fsl_cli.main import app, run

SCRIPTS = Path(__file__).parents[2] / "hub_scripts"
MODEL_FILES = {"README.md", "config.json", "model.safetensors", "preprocessor_config.json"}


@pytest.fixture
def script(monkeypatch, capsys):
    def call(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(SCRIPTS / f"push_{name}.py"), run_name="__main__")
        output = capsys.readouterr()
        assert stop.value.code == 0, output.err
        return output.out

    return call


def assert_only_the_model(files, *secrets):
    assert {name for name in files if not name.endswith(".py")} == MODEL_FILES
    for content in files.values():
        assert not any(str(secret).encode() in content for secret in secrets)


def test_a_colleague_runs_each_cards_snippets(hub, script, trained, shapes, tmp_path):
    script("model", trained, "user/toys")
    script("dataset", shapes, "user/aspect-shapes")
    script("metric", "user/aspect-accuracy")
    setup, with_package, without = snippets(hub.files("user/toys")["README.md"])
    (dataset,) = snippets(hub.files("user/aspect-shapes", "dataset")["README.md"])
    (metric,) = snippets(hub.files("user/aspect-accuracy", "space")["README.md"])
    assert 'repo_id = "user/toys"' in setup

    ranking = fresh_process(
        setup + with_package + "aspect_fsl.AspectCTMModel.from_pretrained(repo_id)\n"
        "from transformers import AutoImageProcessor; AutoImageProcessor.from_pretrained(repo_id)\n"
        "task = dict(query=query, candidates=candidates, examples=examples)\n"
        "import json; print(json.dumps(matcher(task)))",
        tmp_path / "with",
    )
    distances, size, accuracy = fresh_process(
        "import sys, json, datasets, evaluate; sys.modules['aspect_fsl'] = None\n"
        "datasets.config.USE_PARQUET_EXPORT = False\n"
        + setup
        + without
        + dataset
        + metric.replace("evaluate.load", "result = evaluate.load")
        + "print(json.dumps([output.distances[0].tolist(), query.size, result['fsl_accuracy']]))",
        tmp_path / "without",
    )
    assert [hit["distance"] for hit in ranking] == pytest.approx(sorted(distances), rel=1e-4)
    assert (size, accuracy) == ([224, 224], 1)


def test_nothing_goes_up_but_the_artefact(hub, script, trained, toys, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "notes.py").write_text("private = True")
    listed = script("model", folder, "user/toys", "--dry-run")
    assert not hub.repos
    script("model", folder, "user/toys", "--private", "--revision", "trial")
    files = hub.files("user/toys", revision="trial")
    assert set(re.findall(r"^ (\S+\.\w+) ", listed, flags=re.MULTILINE)) == set(files)
    assert_only_the_model(files, tmp_path.parent, toys, hub.TOKEN, "private = True")
    assert hub.repos["model", "user/toys"]["private"]
    assert not hub.files("user/toys")


def test_a_private_push_never_lands_in_a_public_repository(hub, trained):
    model = AspectCTMModel.from_pretrained(trained)
    model.push_to_hub("user/toys", private=False)
    with pytest.raises(InputError, match="is public"):
        model.push_to_hub("user/toys", private=True)
    assert len(hub.commits) == 1


def test_a_model_is_published_only_when_that_is_asked_for(hub, script, trained):
    AspectCTMModel.from_pretrained(trained).push_to_hub("user/python")
    for name, *flags in [("user/script",), ("user/open", "--public"), ("user/open",)]:
        script("model", trained, name, *flags)
    found = {name: bool(repo["private"]) for (_, name), repo in hub.repos.items()}
    assert found == {"user/python": True, "user/script": True, "user/open": False}


def test_a_model_from_the_hub_carries_its_card_on(hub, trained, tmp_path):
    AspectCTMModel.from_pretrained(trained).push_to_hub("user/first")
    AspectCTMModel.from_pretrained("user/first").save_pretrained(
        tmp_path / "second", push_to_hub=True
    )
    assert b'repo_id = "user/second"' in hub.files("user/second")["README.md"]
    assert (tmp_path / "second/config.json").exists()


@pytest.mark.slow
def test_training_pushes_checkpoints_and_the_final_model(hub, toys, tmp_path):
    train(
        toys,
        output_dir=tmp_path / "toys",
        max_steps=4,
        push_to_hub=True,
        hub_token=hub.TOKEN,
        **QUICK,
    )
    assert hub.commits[0] == "Training in progress, step 1"
    assert hub.commits[-1] == "End of training"
    files = hub.files("user/toys")
    assert_only_the_model(files, tmp_path.parent, hub.TOKEN)
    assert files["model.safetensors"] == (tmp_path / "toys/model.safetensors").read_bytes()
    assert b"model-index" in files["README.md"]


@pytest.mark.parametrize(
    ("token", "fault", "message"),
    [
        ("", None, "no token"),
        ("hf_wrong", None, "refused the token"),
        (None, ("/commit/", 500), "server error"),
        (None, ("/blobs/", 503), "server error"),
        (None, ("/blobs/", "drop"), "connection"),
        (None, ("/repos/create", "drop"), "connection"),
    ],
)
@pytest.mark.slow
def test_a_failed_push_is_explained_and_costs_no_run(
    hub, toys, tmp_path, monkeypatch, capsys, token, fault, message
):
    hub.fault = fault
    monkeypatch.setenv("HF_TOKEN", hub.TOKEN if token is None else token)
    words = ["train", str(toys), "--output_dir", str(tmp_path), "--max_steps", "2", *QUICK_FLAGS]
    assert run(app, [*words, "--push_to_hub", "--hub_model_id", "user/toys"]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert re.fullmatch(f"error: Cannot push to user/toys: .*{message}.* is safe in .*", last)
    assert not hub.commits
    assert AspectCTMModel.from_pretrained(tmp_path).config.provenance["results"]["tasks"]
