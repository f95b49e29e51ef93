"""Accuracy on unseen shapes against the number of 7-AFC answers from a virtual participant."""

import tempfile
from pathlib import Path

from common import finish, from_report

import aspect_fsl
from aspect_fsl.data.study_pictures import locate
from aspect_fsl.sources import open_catalog
from aspect_fsl.study.learning import QuickLearner
from aspect_fsl.study.questions import new_study
from aspect_fsl.study.virtual import simulate

# How many answers, and whether the study chooses its questions.
STUDIES = {
    "300": (300, False),
    "500": (500, False),
    "1,000": (1000, False),
    "3,000": (3000, False),
    "500, with `--adaptive`": (500, True),
}
ERROR_RATES = (0.0, 0.1)


def figures(catalog, count, adaptive, error_rate):
    with tempfile.TemporaryDirectory() as work:
        store = new_study(answers := Path(work, "answers.sqlite"), catalog, count, adaptive)
        learner = QuickLearner(
            store, catalog, locate(store, catalog), aspect_fsl.AspectCTMModel.from_backbone
        )
        simulate(store, count, error_rate, learner=learner if adaptive else None)
        model = aspect_fsl.train(catalog, answers=answers, output_dir=Path(work, "run"))
    found = from_report(aspect_fsl.evaluate_model(model, catalog))
    return {name: round(found[name], 1) for name in ("accuracy", "flip", "chance", "context_free")}


if __name__ == "__main__":
    shapes = open_catalog("aspect-shapes")
    answers = {
        name: {f"{rate:.0%} wrong": figures(shapes, *study, rate) for rate in ERROR_RATES}
        for name, study in STUDIES.items()
    }
    finish({"answers": answers})
