"""Indexing from where the pictures lie, with real parts on loopback. Run it under .ci/on-loopback.

`speed DATA` times whole `index` commands on photos. `memory` watches the driver, with tiny pictures and a
tiny backbone. It needs POSTGRES_BIN, nginx, and SeaweedFS's `weed` on the path.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import obstore
import psycopg
from common import finish, rounded

from aspect_fsl import AspectCTMConfig, AspectCTMModel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers
from hosts import Host

DELAY = 0.1
# Two sizes tell what Ray costs at its start from what it costs for each picture.
RUNS = (("default", 1000), ("default", 4000), ("light", 4000))
COUNTS = (100_000, 1_000_000)
# A picture whose pixels are the digits of its name, so that a million need no files.
DRAWN = f"""
location ~ ^/([0-9]+).ppm$ {{
    if ($http_if_none_match) {{ return 304; }}
    add_header ETag '"1"';
    return 200 "P6 8 8 255 {"$1" * 24}";
}}
"""


def index(source, output, *flags, variables=()):
    """The seconds of the command, and the peak memory of its own process."""
    words = [sys.executable, "-m", "aspect_fsl_cli", "index", source, "--output", output, *flags]
    words.append("--private-hosts")
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, words)), env=os.environ | dict(variables))
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max(
            [peak, *(int(e.split()[1]) for e in status.splitlines() if e.startswith("VmHWM"))]
        )
        time.sleep(0.2)
    assert process.returncode == 0
    found = {"seconds": time.perf_counter() - start, "gigabytes": peak / 1e6}
    print(source, flags, found, flush=True)
    return found


def write_feed(file, urls):
    with open(file, "w") as stream:
        stream.write("sku,title,brand,price,image_link\n")
        for sku, url in enumerate(urls):
            stream.write(f"{sku},Article {sku},Brand {sku % 300},{sku % 9973 / 100:.2f},{url}\n")
    return file


def speed(data, folder, database, stack):
    every = [
        e
        for name in ("coco", "actions", "fashion", "grocery", "pacs")
        for e in sorted(data.glob(f"{name}/**/*.jpg"))
    ]
    keys = stack.enter_context(servers.seaweedfs(shutil.which("weed")))
    os.environ.update(keys)
    found = {}
    for model, count in RUNS:
        run = f"{model}_{count}"
        files = {f"{number}.jpg": each.read_bytes() for number, each in enumerate(every[:count])}
        (photos := folder / run).mkdir()
        for name, content in files.items():
            (photos / name).write_bytes(content)
        host = stack.enter_context(Host(files, DELAY))
        feed = write_feed(folder / f"{run}.csv", (f"{host.url}/{name}" for name in files))

        def seconds(source, output, *flags, model=model, **options):
            return index(source, output, "--model", model, *flags, **options)["seconds"]

        own = found[run] = {"pictures": len(files)}
        if not (folder / "few").exists():
            # So that the tower is converted before any timing.
            write_feed(folder / "few.csv", (f"{host.url}/{number}.jpg" for number in range(60)))
            seconds(folder / "few.csv", folder / "few")
        own["folder"] = seconds(photos, folder / f"{run}-index")
        own["feed"] = seconds(feed, f"{database}#{run}")
        own["feed_again"] = seconds(feed, f"{database}#{run}")
        if model == "default":
            own["ray_local"] = seconds(feed, f"{database}#{run}_local", "--ray", "local")
            with servers.ray_nodes() as (address, variables, _):
                own["ray_nodes"] = seconds(
                    feed, f"{database}#{run}_nodes", "--ray", address, variables=variables
                )
            found["stored_kilobytes"] = stored_bytes(database, run) / len(files) / 1e3
            found["photo_kilobytes"] = sum(map(len, files.values())) / len(files) / 1e3
        else:
            own["wide_feed"] = seconds(feed, f"{database}#wide", "--connections", 64)
            bucket = obstore.store.from_url("s3://shop", client_options={"allow_http": True})
            for name, content in files.items():
                obstore.put(bucket, f"photos/{name}", content)
            own["bucket"] = seconds("s3://shop/photos", f"{database}#bucket")
            own["bucket_again"] = seconds("s3://shop/photos", f"{database}#bucket")
    return found


def stored_bytes(database, name):
    """Less the model."""
    text = (
        "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class "
        "WHERE relnamespace = quote_ident(%s)::regnamespace AND relkind = 'r' AND relname <> 'model'"
    )
    with psycopg.connect(database) as connection:
        return connection.execute(text, [name]).fetchone()[0]


def memory(folder, database, stack):
    AspectCTMModel(AspectCTMConfig(backbone="test_resnet", image_size=32)).save_pretrained(
        folder / "model"
    )
    port = stack.enter_context(servers.nginx(shutil.which("nginx"), DRAWN))
    address, variables, _ = stack.enter_context(servers.ray_nodes())
    found = {}
    for count in map(int, sys.argv[2:] or COUNTS):
        feed = write_feed(
            folder / "feed.csv", (f"http://127.0.0.1:{port}/{e:08}.ppm" for e in range(count))
        )
        words = feed, f"{database}#of_{count}", "--model", folder / "model", "--ray", address
        found[count] = {run: index(*words, variables=variables) for run in ("first", "again")}
    return found


if __name__ == "__main__":
    assert servers.is_sealed(), "run this under .ci/on-loopback"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        parts = folder, stack.enter_context(servers.postgres()).url, stack
        result = speed(Path(sys.argv[2]), *parts) if sys.argv[1] == "speed" else memory(*parts)
    finish(rounded(result), name=f"feeds_{sys.argv[1]}")
