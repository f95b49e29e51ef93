"""Every loss, miner and classifier on Omniglot, at one small budget."""

from common import finish
from omniglot import background, by_model, data_folder, score_runs, train

import aspect_fsl
from aspect_fsl.evaluation.classifiers import CLASSIFIERS
from aspect_fsl.losses.mining import MINERS
from aspect_fsl.training.recipes.labels import FromLabels

BUDGET = {
    "max_steps": 400,
    "classes_per_batch": 16,
    "images_per_class": 4,
    "image_size": 28,
    "views": 1,
}
METHODS = {
    **{loss: {"loss": loss} for loss in FromLabels.losses if loss != "triplet"},
    **{f"triplet, {miner}": {"loss": "triplet", "mining": miner} for miner in MINERS},
}

if __name__ == "__main__":
    data = data_folder(__doc__)
    catalog, results = background(data), {}
    for name, options in METHODS.items():
        model = train(catalog, **BUDGET | options)
        results[name] = {"runs": score_runs(data, by_model(model))}
        for classifier in CLASSIFIERS:
            report = aspect_fsl.evaluate_model(
                model, catalog, ways=20, shots=5, episodes=200, classifier=classifier
            )
            results[name][classifier] = round(100 * report["fsl_accuracy"], 1)
        print(name, results[name], flush=True)
    finish(results | {"chance": 5.0})
