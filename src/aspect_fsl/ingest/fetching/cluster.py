"""The same workers on Ray Data, which hands out their batches, and starts one again if it dies."""

import logging
import os
import pickle
import socket
import tempfile
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np
import torch

from aspect_fsl.encoding.devices import MOST_WORKERS
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.encoder import Encoder
from aspect_fsl.ingest.fetching.ledger import Job
from aspect_fsl.ingest.fetching.source import SharedFolder
from aspect_fsl.ingest.fetching.worker import Done, Work, Worker, encoded_at_once
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

LOCAL = "local"
# A worker's batches are short enough that all end at about the same time.
LEAST_BATCHES, LARGEST_BATCH = 16, 256
# While one batch is encoded, the next is fetched.
AT_ONCE = 2
# In seconds, for the cluster to take a connection.
PATIENCE = 10


def check(address: str) -> None:
    """Before the model is loaded. Ray itself would try a wrong address for many minutes."""
    if not find_spec("ray"):
        raise InputError('--ray needs Ray; run pip install ".[ray]" in the aspect-fsl checkout.')
    if address not in (LOCAL, "auto"):
        try:
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), PATIENCE).close()
        except (OSError, ValueError):
            raise InputError(
                f"No Ray cluster answers at {address}; give local, or on one of its nodes HOST:PORT or auto."
            ) from None


@contextmanager
def _joined(address: str) -> Iterator[Any]:
    """A Ray that the caller has started stays as it is."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Else batches are read ahead until they fill half the object store, and small ones lie in the driver.
    os.environ.setdefault("RAY_DATA_DOWNSTREAM_CAPACITY_OBJECT_STORE_BUDGET_UTIL_THRESHOLD", "0")
    import ray.data

    if ray.is_initialized():
        yield ray
        return
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    with ExitStack() as stack:
        if address == LOCAL:
            options |= {"include_dashboard": False, "num_cpus": torch.get_num_threads()}
            # On the loopback address alone, as Ray is on a Mac.
            stack.enter_context(patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            # With no dashboard and no reports, that process would still ask which cloud this is.
            stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        # Ray's core logs an error for the way that Ray Data starts every actor.
        stack.enter_context(patch.dict(os.environ, {"RAY_BACKEND_LOG_LEVEL": "fatal"} | os.environ))
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        stack.callback(ray.shutdown)
        try:
            ray.init(address, **options)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"Cannot join Ray at {address}: {_last_line(error)}") from None
        yield ray


def layout(nodes: list[dict[str, float]], uses_gpus: bool) -> tuple[int, int, int]:
    """How many workers the nodes' resources hold, and the CPUs and GPUs of each."""
    if uses_gpus and (own := [each for each in nodes if each.get("GPU", 0) >= 1]):
        cpus = min(int(each.get("CPU", 0) // each["GPU"]) for each in own)
        return sum(int(each["GPU"]) for each in own), min(cpus, MOST_WORKERS), 1
    if not (cores := [int(each["CPU"]) for each in nodes if each.get("CPU", 0) >= 1]):
        raise InputError("The Ray cluster has no CPU to work on; start a node, and run it again.")
    sizes = range(1, min(*cores, MOST_WORKERS) + 1)
    # Few large ones, since each holds a model, as long as they leave few cores idle.
    cpus = max(e for e in sizes if sum(count % e for count in cores) <= sum(cores) / 10)
    return sum(count // cpus for count in cores), cpus, 0


def workers_device(ray: Any, nodes: list[dict[str, float]]) -> str:
    """Ray counts Apple's GPU too, and those that a torch for CPUs cannot use. So a node is asked."""

    def own_device() -> str:
        found = torch.accelerator.current_accelerator(check_available=True)
        return found.type if found else "cpu"

    if not any(each.get("GPU", 0) >= 1 for each in nodes):
        return "cpu"
    return ray.get(ray.remote(num_cpus=0, num_gpus=1)(own_device).remote())


def _as_row(thing: object) -> dict[str, Any]:
    return {"pickled": [pickle.dumps(thing)]}


def _batches(ray: Any, path: str, jobs: Iterator[Job], size: int) -> Any:
    """A data set with a row for each. They wait in a file, which a task on this node reads on demand."""
    with open(path, "wb") as file:
        while part := list(islice(jobs, size)):
            pickle.dump(_as_row(part), file)

    # Being local, it is sent whole, and its process need not import torch.
    def read(_: object) -> Iterator[dict[str, Any]]:
        with open(path, "rb") as file:
            while file.peek(1):
                yield pickle.load(file)

    context = (start := ray.data.from_items([0])).context
    # Each row is handed on as soon as it is there.
    context.target_max_block_size = 1
    context.enable_progress_bars = context.print_on_execution_start = False
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return start.map_batches(read, batch_size=None, num_cpus=0, label_selector=here)


class RayWorker:
    """What it is sent goes by reference, so that no error or log of Ray's can show it."""

    def __init__(self, sent: Any, threads: int, device: str) -> None:
        import ray

        work, config, weights, fields = ray.get(sent)
        torch.set_num_threads(max(1, threads))
        own = {key: torch.from_numpy(each.copy()) for key, each in weights.items()}
        model = AspectCTMModel.from_weights(config, own).to(device)
        self._worker = Worker(work, Encoder(**fields | {"model": model}))

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        try:
            jobs = (job for each in batch["pickled"] for job in pickle.loads(each))
            return _as_row(list(self._worker(jobs)))
        except InputError as error:
            return _as_row(error)


def on_ray(
    build: Build, work: Work, encoder: Encoder, jobs: Iterator[Job], total: int
) -> Generator[Done, None, None]:
    with _joined(str(build.ray)) as ray, tempfile.TemporaryDirectory() as folder:
        from ray.data import ActorPoolStrategy

        nodes = [each["Resources"] for each in ray.nodes() if each["Alive"]]
        device = "cpu" if build.device == "cpu" else workers_device(ray, nodes)
        count, cpus, gpus = layout(nodes, device != "cpu")
        step = encoded_at_once(encoder)
        size = step * max(1, min(total // (count * LEAST_BATCHES), LARGEST_BATCH) // step)
        count = min(count, -(-total // size))
        if count > work.connections and not isinstance(work.source, SharedFolder):
            warnings.warn(
                f"Only {work.connections} of {count} workers are used, since each needs a connection; "
                "raise --connections if the host allows it.",
                stacklevel=2,
            )
            count = work.connections
        weights = {key: each.cpu().numpy() for key, each in encoder.model.state_dict().items()}
        fields = vars(replace(encoder, files={})) | {"model": None}
        share = replace(work, connections=max(1, work.connections // count))
        sent = ray.put((share, encoder.model.config, weights, fields))
        done = _batches(ray, os.path.join(folder, "jobs"), jobs, size).map_batches(
            RayWorker,
            batch_size=None,
            fn_constructor_args=[sent, cpus, device],
            compute=ActorPoolStrategy(
                size=count,
                max_tasks_in_flight_per_actor=AT_ONCE,
                max_concurrent_calls_per_actor=AT_ONCE,
                enable_true_multi_threading=True,
            ),
            num_cpus=cpus,
            num_gpus=gpus,
        )
        try:
            for batch in done.iter_batches(batch_size=None, prefetch_batches=0):
                for each in map(pickle.loads, batch["pickled"]):
                    if isinstance(each, InputError):
                        raise each
                    yield from each
        except ray.exceptions.RayError as error:
            raise InputError(
                f"Ray failed ({_last_line(error)}). Every node needs this release of aspect-fsl. What was "
                "encoded is kept, so run it again."
            ) from error


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".")
