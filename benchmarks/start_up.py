"""Seconds to start a command, and the demo's seconds by stage from an empty cache."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median
from unittest.mock import patch

from common import finish, rounded

from aspect_fsl import sources
from aspect_fsl.model.default import light_model
from aspect_fsl.training import demo, run, starting

COMMAND = str(Path(sys.executable).with_name("aspect-fsl"))
RUNS = 5


def seconds(*words):
    def once():
        start = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - start

    return median(once() for _ in range(RUNS))


def demo_stages():
    spent = {}

    def timed(owner, name, stage):
        original = getattr(owner, name)

        def call(*args, **kwargs):
            start = time.perf_counter()
            result = original(*args, **kwargs)
            spent[stage] = time.perf_counter() - start
            return result

        return patch.object(owner, name, call)

    start = time.perf_counter()
    with (
        timed(sources, "write_shapes", "drawing"),
        timed(starting, "encode", "encoding"),
        timed(run.AspectTrainer, "train", "training"),
    ):
        report, _ = demo.run_demo("run")
    spent["the_rest"] = time.perf_counter() - start - sum(spent.values())
    state = json.loads(Path("run/trainer_state.json").read_text())
    step = next(
        each["step"] for each in state["log_history"] if each.get("eval_fsl_accuracy", 0) >= 0.95
    )
    early = spent["training"] * step / state["global_step"]
    return spent | {"training_to_95": early, "accuracy": 100 * report["fsl_accuracy"]}


if __name__ == "__main__":
    light_model()  # The download is not timed, nor is the compiling that pip does.
    compileall.compile_dir(Path(sources.__file__).parents[1], quiet=1)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["ASPECT_FSL_CACHE"] = folder
        results = {
            "help": seconds(COMMAND, "--help"),
            "library_imports": seconds(
                sys.executable,
                "-c",
                "import timm; from transformers import Pipeline, PreTrainedModel",
            ),
            "demo": {"imports": seconds(sys.executable, "-c", "import aspect_fsl.training.demo")}
            | demo_stages(),
        }
    finish(rounded(results))
