import torch

from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.basis import Gallery


def test_a_gallerys_axes_do_not_depend_on_the_number_of_threads():
    """Noise has no axes to settle on, so it magnifies rounding most."""
    raw, meaning = torch.randn(2, 400, 256, generator=torch.Generator().manual_seed(0))
    sample, threads, found = Parts(raw[:, :0], raw, meaning), torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            axes = Gallery(sample, [192, 64]).axes
            found.append({kind: each.abs() for kind, each in axes.items()})
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(*found)
