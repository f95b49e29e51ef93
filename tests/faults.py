"""Run a command in a process that is killed, interrupted, or short of disk."""

import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

import pytest
import torch

from aspect_fsl.shapes.attributes import ATTRIBUTES
from aspect_fsl_cli.main import app, run

# A fresh interpreter for each job would spend its time on imports.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["aspect_fsl.training.run", "aspect_fsl.search.build"])
ONE_SHAPE = {"id": 0, "image": None} | dict.fromkeys(ATTRIBUTES, 0)
CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "sqlite3.connect"}


def job(words, folder, cache, stop, size_limit):
    """Runs a command in `folder`. `stop` is a signal and which change to a file it comes before."""
    os.chdir(folder)
    os.environ["ASPECT_FSL_CACHE"] = cache
    os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    torch.set_num_threads(1)
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    changes = []

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        # Only the first job to import a module writes its bytecode.
        if (writes or event in CHANGES) and "__pycache__" not in str(arguments[0]):
            changes.append(event)
            if stop and len(changes) == stop[1]:
                signal.raise_signal(stop[0])

    sys.addaudithook(watch)
    if size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aspect_fsl.training.recipes.base.TRAINING_TASKS", 600)
        patch.setattr("aspect_fsl.shapes.builder._images", lambda _: [ONE_SHAPE])
        patch.setattr("aspect_fsl.shapes.dataset.write_shapes.__defaults__", ("", 0, 5))
        status = run(app, words)
    Path("changes").write_text(str(len(changes)))
    sys.exit(status)
