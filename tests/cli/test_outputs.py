"""An output replaces an earlier output, and nothing that the user made."""

import shutil
import tempfile
from pathlib import Path

import pytest
from toys import small_model

from aspect_fsl import Index
from aspect_fsl.hub.onnx_export import export_onnx
from aspect_fsl_cli.main import app, run

STORED = Path(__file__).parents[1] / "stored"
QUERY = "red-large-left-0-0.png"
COMMANDS = {
    "labels.csv": ["label", "index", "--aspect", "fitted", "--output"],
    "hits.parquet": ["neighbours", "index", "--output"],
    "sets.csv": ["duplicates", "index", "--output"],
    "vectors.jsonl": ["export", "index", "--output"],
    "answers.csv": ["study", "gallery", "--answers", "answers.sqlite", "--export"],
    "hits.png": ["search", "index", QUERY, "--top-k", "1", "--plot"],
}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    shutil.copytree(STORED / "v3", tmp_path, dirs_exist_ok=True)
    shutil.copy(STORED / "v2/answers.sqlite", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", COMMANDS)
def test_it_runs_again_over_its_own_output_until_the_user_edits_that(name, command, capsys):
    for _ in range(2):
        command(*COMMANDS[name], name)
    for own in (Path(name).read_bytes() + b"mine\n", b"file_name,label\na.png,mine\n"):
        Path(name).write_bytes(own)
        assert run(app, [*COMMANDS[name], name]) == 1
        assert f"{name} would be lost" in capsys.readouterr().err
        assert Path(name).read_bytes() == own


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl", "labels.parquet"])
def test_a_table_that_is_not_on_record_is_kept_if_it_differs(name, command, monkeypatch):
    def on_another_machine(*words):
        monkeypatch.setenv("ASPECT_FSL_DATA", tempfile.mkdtemp(dir="."))
        return run(app, [*words, name])

    assert [on_another_machine(*COMMANDS["labels.csv"]) for _ in range(2)] == [0, 0]
    assert not list(Path().glob("*before*"))
    before = Path(name).read_bytes()
    # Its columns are not those of this command.
    assert (on_another_machine(*COMMANDS["hits.parquet"]), Path(name).read_bytes()) == (1, before)
    Index("index").remove(QUERY)
    assert on_another_machine(*COMMANDS["labels.csv"]) == 0
    assert Path(name).with_stem("labels-before-1").read_bytes() == before != Path(name).read_bytes()


def test_an_empty_file_may_be_filled(command):
    Path("labels.csv").touch()
    command(*COMMANDS["labels.csv"], "labels.csv")
    assert QUERY in Path("labels.csv").read_text()


def test_an_onnx_file_replaces_no_other():
    Path("mine.onnx").write_text("mine")
    with pytest.raises(ValueError, match=r"mine\.onnx would be lost"):
        export_onnx(small_model(), Path("mine.onnx"))


@pytest.mark.parametrize(
    "words", [["fit", "gallery", "--output"], ["export", "index", "--as-model"]]
)
def test_a_taught_model_replaces_no_trained_one(words, refusal):
    shutil.copytree(STORED / "v1/ctm", "run")
    assert "run holds a trained model" in refusal(*words, "run")
