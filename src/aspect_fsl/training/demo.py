"""The demo: shapes, training, test and a figure."""

from pathlib import Path
from typing import Any

import numpy as np

from aspect_fsl.encoding.devices import is_main_process
from aspect_fsl.evaluation.figures import episode_figure
from aspect_fsl.evaluation.held_out import held_out_tasks
from aspect_fsl.model.saving import refuse_foreign
from aspect_fsl.shapes.builder import NAME
from aspect_fsl.sources import open_catalog
from aspect_fsl.training.output import config_of, resume_point
from aspect_fsl.training.run import train

# A quarter of the pixels and half of the steps. On the shapes they validate as well as the defaults.
SHORT = {"image_size": 112, "dropout": 0, "max_steps": 750, "learning_rate": 3e-3}
# With any of these it trains as `train` does.
OTHER_RUNS = {
    "backbone",
    "model",
    "preset",
    "traversal",
    "fine_tune",
    "pooling",
    "num_train_epochs",
}


def run_demo(output_dir: str, data: str = NAME, **options: Any) -> tuple[dict[str, Any], Path]:
    """The test report, and the path of the figure. An interrupted demo goes on where it was."""
    options.setdefault("resume", not options.get("overwrite"))
    if not any(map(options.get, OTHER_RUNS)):
        begun = resume_point(Path(output_dir), bool(options.get("overwrite")), options["resume"])
        short = SHORT | options
        # Version 1 began its demos with the defaults.
        if not begun or all(
            config_of(begun)[key] == short[key] for key in ("image_size", "dropout")
        ):
            options = short
    refuse_foreign(output_dir, ["episode.png"])
    model = train(data, output_dir=output_dir, **options)
    catalog, figure = open_catalog(data), Path(output_dir, "episode.png")
    episode = held_out_tasks(model, catalog).episodes(np.array([0]))
    if is_main_process():
        episode_figure(model, catalog, episode).savefig(figure)
    return (model.config.provenance or {})["results"], figure
