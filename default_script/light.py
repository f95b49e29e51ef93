"""Train the light model anew, into runs/light, and put its head into the package."""

import aspect_fsl
from aspect_fsl.model.default import save_as_light

if __name__ == "__main__":
    save_as_light(aspect_fsl.train("generated", output_dir="runs/light", overwrite=True))
