"""Opening a secret address in the user's browser, unseen by the machine's other users."""

import html
import os
import platform
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Long enough for a browser's first start.
FILE_SECONDS = 120
SNAPS = Path("/snap/bin")
REDIRECT = """<!doctype html>
<meta charset="utf-8" />
<meta http-equiv="refresh" content="0; url={0}" />
<title>aspect-fsl</title>
<a href="{0}">Open the explorer</a>
"""


def _shows_command_lines() -> bool:
    """macOS passes an address on in an event. Windows hides others' processes, and opens WSL's addresses."""
    system = platform.uname()
    return system.system not in ("Darwin", "Windows") and "microsoft" not in system.release.lower()


def _redirect_file(address: str) -> Path:
    # A browser that is a snap reads neither /tmp nor hidden folders.
    has_snaps = SNAPS.is_dir() and os.access(Path.home(), os.W_OK)
    handle, name = tempfile.mkstemp(".html", "aspect-fsl-open-", Path.home() if has_snaps else None)
    with open(handle, "w", encoding="utf-8") as file:
        file.write(REDIRECT.format(html.escape(address)))
    return Path(name)


@contextmanager
def opened_in_browser(address: str) -> Iterator[None]:
    """Where anyone can read a browser's command line, that names a private file which leads there."""
    target, file = None if _shows_command_lines() else address, None
    if target is None:
        # With a full disk, the printed address still serves.
        with suppress(OSError):
            target = (file := _redirect_file(address)).as_uri()

    def remove() -> None:
        if file:
            file.unlink(missing_ok=True)

    timer = threading.Timer(FILE_SECONDS, remove)
    timer.daemon = True
    timer.start()
    if target:
        threading.Thread(target=webbrowser.open, args=(target,), daemon=True).start()
    try:
        yield
    finally:
        timer.cancel()
        remove()
