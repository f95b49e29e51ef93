"""Rerun the thesis's experiments beside our defaults, and try other sizes of task.

Writes tables.md and three figures into the output folder. Run it again to go on after a stop.
"""

import argparse
import json
from pathlib import Path

import thesis_report
import thesis_tables
from common import finish, from_report, rounded
from thesis_sizes import other_sizes

import aspect_fsl
from aspect_fsl.encoding.devices import placed_model
from aspect_fsl.evaluation.evaluator import report
from aspect_fsl.model.backbones import pretrained_weights
from aspect_fsl.sources import open_catalog
from aspect_fsl.storage import write_text

BACKBONES = {"ResNet": "resnet18.a1_in1k", "VGG": "vgg16.tv_in1k", "4-layer CNN": "cnn4"}
# The thesis did not try these.
TOWERS = {"DINOv2": "facebook/dinov2-small", "SigLIP": "google/siglip2-base-patch16-224"}
# The full setting is the preset as it stands. The other freezes pretrained backbones, shrinks the
# images and stops after 1.6 epochs.
SHORT = {
    "max_steps": 1200,
    "per_device_train_batch_size": 8,
    "eval_strategy": "steps",
    "eval_steps": 0.25,
}
SETTINGS = {"full": {}, "cpu": SHORT | {"fine_tune": False, "image_size": 112}}


def thesis_rows(setting):
    preset = {"preset": "thesis"} | SETTINGS[setting]
    rows = {"Baseline": preset | {"label": "shape", "images_per_class": 2}}
    for name, backbone in BACKBONES.items():
        smaller = {"image_size": 48} if (setting, backbone) == ("cpu", "cnn4") else {}
        for loss in ("tuplet", "triplet"):
            rows[f"{loss.capitalize()} loss + {name}"] = (
                preset | {"backbone": backbone, "loss": loss} | smaller
            )
    rows |= {f"Tuplet loss + {name}": preset | {"backbone": each} for name, each in TOWERS.items()}
    return rows | {f"{each}, defaults": {"traversal": each} for each in ("deepset", "spread")}


def run_row(name, options, catalog, output):
    """The row's test report, or None if its backbone's weights cannot be had."""
    folder = thesis_report.run_folder(output, name)
    if not (result := folder / "report.json").exists():
        print(f"== {name}", flush=True)
        if options.get("backbone") in (BACKBONES["VGG"], *TOWERS.values()):
            try:
                pretrained_weights(options["backbone"], 224)
            except aspect_fsl.InputError as error:
                print(f"Not measured: {error}")
                return None
        if not (folder / "config.json").exists():
            aspect_fsl.train(catalog, output_dir=folder, resume=True, **options)
        model = placed_model(folder)
        write_text(result, json.dumps(report(model, catalog, catalog.episodes["test"])))
    return json.loads(result.read_text())


def run(rows, catalog, output):
    reports = {name: run_row(name, options, catalog, output) for name, options in rows.items()}
    models = {
        each: placed_model(thesis_report.run_folder(output, f"{each}, defaults"))
        for each in ("deepset", "spread")
    }
    figures = {name: each and _figures(each) for name, each in reports.items()}
    figures["sizes"] = rounded(other_sizes(models, catalog))
    write_text(output / "tables.md", thesis_tables.page(figures))
    thesis_report.figures(reports, models["spread"], catalog, output)
    return figures


def _figures(report):
    episodes = {
        key: [100 * each for each in report[key]] for key in ("fsl_episodes", "pairwise_episodes")
    }
    return rounded(from_report(report) | episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setting", choices=SETTINGS, default="cpu", help="full wants a GPU")
    parser.add_argument("--output", type=Path, help="default: runs/thesis-SETTING")
    args = parser.parse_args()
    rows = thesis_rows(args.setting)
    finish(
        run(rows, open_catalog("aspect-shapes"), args.output or Path(f"runs/thesis-{args.setting}"))
    )
