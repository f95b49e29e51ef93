"""The commands that serve an index: over HTTP, and in the explorer."""

import secrets
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import say

PAGE_PORT = 7860
# In seconds, for the requests under way when a service is stopped.
GRACE = 300
Host = Annotated[str, Option(help="The address to listen on. 0.0.0.0 lets other machines in.")]
Port = Annotated[
    int | None, Option(min=1, max=65535, help="Default: the first free one from 7860.")
]
Password = Annotated[
    str | None,
    Option(envvar="ASPECT_FSL_PASSWORD", help="Ask for this, in place of a token in the address."),
]


def serve(
    index: options.Index,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the first free one from 8000.")
    ] = None,
    token: Annotated[
        str | None,
        Option(envvar="ASPECT_FSL_TOKEN", help="What clients must bear. Needed off the loopback."),
    ] = None,
    write_token: Annotated[
        str | None,
        Option(
            envvar="ASPECT_FSL_WRITE_TOKEN", help="What lets a client write. Default: none may."
        ),
    ] = None,
    access_log: Annotated[
        bool, Option(help="Write a line of JSON for each request to standard error.")
    ] = True,
    device: options.Device = None,
) -> None:
    """Serve an index over HTTP, with the explorer's page."""
    from aspect_fsl.search.served import ServedIndex
    from aspect_fsl.web import serving
    from aspect_fsl.web.explorer import service
    from aspect_fsl.web.guard import Access, is_loopback
    from aspect_fsl.web.lanes import route_warnings
    from aspect_fsl.web.opening import Opening
    from aspect_fsl.web.process import tune_process

    if not (token or is_loopback(host)):
        raise BadParameter(
            f"other machines can reach {host}; give --token, or set ASPECT_FSL_TOKEN."
        )
    if token and token == write_token:
        raise BadParameter("--write-token must differ from --token.")
    tune_process()
    gallery = ServedIndex(index, device=device)
    # A port that is taken shows at once. Until all is ready it is closed, so a proxy asks another service.
    serving.listen(host, port, 8000)[0].close()
    gallery.prepare()
    listener, address = serving.listen(host, port, 8000)
    print(
        f"Serving {len(gallery):,} pictures at {address} and the routes at /docs. Ctrl-C stops.",
        flush=True,
    )
    route_warnings()
    access = Access(token, write_token)
    serving.run(service(Opening(gallery), access, logs=access_log), listener, GRACE)


def app(
    folder: Annotated[
        Path | None, Argument(help="Your pictures. Default: a drawn sample collection.")
    ] = None,
    table: options.Table = None,
    file_column: options.FileColumn = None,
    model: options.Model = None,
    backbone: options.Backbone = None,
    image_size: options.ImageSize = None,
    vocabulary: options.Vocabulary = None,
    index: Annotated[str | None, Option(help="Explore this index, in place of a folder.")] = None,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    host: Host = "127.0.0.1",
    port: Port = None,
    password: Password = None,
    device: options.Device = None,
) -> None:
    """Explore a folder of pictures in a browser, by any aspect."""
    flags = {
        "--model": model,
        "--backbone": backbone,
        "--image-size": image_size,
        "a folder": folder or table,
    }
    if index and (given := [flag for flag, value in flags.items() if value]):
        raise BadParameter(f"give either {given[0]} or --index, not both.")
    if folder and not folder.is_dir():
        raise BadParameter(f"{folder} is not a folder; check the path.")
    if table and not Path(table).is_file():
        raise BadParameter(f"the table {table} is not a file; check the path.")

    from aspect_fsl.data.joining import TableFile
    from aspect_fsl.data.listing import is_index
    from aspect_fsl.encoding.cache import cache_folder
    from aspect_fsl.encoding.devices import placed_model
    from aspect_fsl.encoding.explorer_indexes import index_of
    from aspect_fsl.explorer.outline import outline
    from aspect_fsl.ingest.backbone import asked_model
    from aspect_fsl.ingest.build import Build
    from aspect_fsl.ingest.folder import listed
    from aspect_fsl.ingest.moved import adopt_index
    from aspect_fsl.ingest.users_work import keep_older_thumbnails
    from aspect_fsl.model.default import is_default
    from aspect_fsl.search.served import ServedIndex
    from aspect_fsl.vocabulary.entries import read_entries
    from aspect_fsl.web import serving
    from aspect_fsl.web.browser import opened_in_browser
    from aspect_fsl.web.explorer import service
    from aspect_fsl.web.guard import Access
    from aspect_fsl.web.lanes import route_warnings
    from aspect_fsl.web.opening import Opening
    from aspect_fsl.web.process import tune_process
    from aspect_fsl.web.sample_pictures import sample_folder

    index = str(folder) if folder and is_index(folder) else index
    if index and vocabulary:
        raise BadParameter("add a vocabulary to an index with aspect-fsl index --vocabulary.")
    tune_process()
    source = TableFile.given(table, file_column)
    entries = read_entries(vocabulary) if vocabulary else None
    asked = asked_model(model, backbone, image_size, device)
    loaded = placed_model(asked, device) if asked else None
    if loaded and not model:
        # Each backbone and size has an index of its own.
        tower = (loaded.config.tower or {})["name"]
        model = None if is_default(loaded) else f"{tower} at {loaded.config.image_size} px"
    opening = Opening(ServedIndex(index, device=device) if index else None, loaded)
    listener, address = serving.listen(host, port, PAGE_PORT)
    if opening.index is not None:
        # Before the browser opens, which would otherwise show an empty page meanwhile.
        with opening.index.collection.now() as now:
            outline(now)
        store = opening.index.collection.store
        threading.Thread(target=keep_older_thumbnails, args=[store], daemon=True).start()
    route_warnings()
    if not index:
        pictures = folder or cache_folder() / "sample-badges"
        if folder:
            adopt_index(folder, model)
        path = index_of(pictures, model)

        def build() -> Build:
            return Build(
                folder or sample_folder(pictures),
                path,
                loaded,
                skip_unreadable=True,
                # The explorer's index follows its model when that is trained anew.
                overwrite=bool(loaded),
                device=device,
                table=source,
            )

        if folder and not is_index(path):
            # With no pictures there would be nothing to show, now or later.
            listed(build())
        say(f"The index, with all that you teach it, is kept in {path}.")
        opening.start(build, entries, say)
    access = Access(token=password or secrets.token_hex(16), writable=True, in_address=not password)
    print(f"Open {address}{access.query} in a browser. Ctrl-C stops the server.", flush=True)
    opens = browser and sys.stdout.isatty()
    with opened_in_browser(address + access.query) if opens else nullcontext():
        serving.run(service(opening, access), listener)
