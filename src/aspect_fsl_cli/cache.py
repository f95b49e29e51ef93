"""The command that lists and clears the feature cache."""

from typing import Annotated

from typer import Option

from aspect_fsl_cli.printing import plain, print_table


def cache(
    clear: Annotated[
        bool,
        Option(
            "--clear",
            help="Delete them, thumbnails, codes and converted towers. No job should be running.",
        ),
    ] = False,
) -> None:
    """List the backbone features that are kept on disk, or clear them."""
    from aspect_fsl.encoding.cache import cache_folder, cached_encoders, clear_cache
    from aspect_fsl.encoding.explorer_indexes import move_out_of_cache

    move_out_of_cache()
    folder = cache_folder() / "features"
    if clear:
        print(plain(f"Freed {clear_cache() / 1e6:,.1f} MB in {folder}."))
    elif rows := [
        [name, f"{count:,}", f"{size / 1e6:,.1f}"] for name, count, size in cached_encoders()
    ]:
        print_table(f"Features in {folder}", ["encoder", "images", "MB"], rows)
    else:
        print(plain(f"{folder} holds no features."))
