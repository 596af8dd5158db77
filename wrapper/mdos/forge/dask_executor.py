"""The executor for a Dask cluster."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import distributed

from mdos.forge.executors import Lost
from mdos.record.errors import MdosError

J = TypeVar("J")
R = TypeVar("R")

PATIENCE_SECONDS = 30
POLL_SECONDS = 0.25
_ONE_JOB = threading.Lock()
_dask: Any = distributed  # Most of it has no type annotations.


class Cluster:
    """Each job is tied to one worker. Left to itself, Dask would start a dead worker's job again
    elsewhere, and spend money that nobody had reserved."""

    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._client = _dask.Client(address, timeout=10)
        except (OSError, ValueError) as error:
            raise MdosError(f"no Dask scheduler answers at {address}: {error}") from error

    def map(self, function: Callable[[J], R], jobs: Iterable[J]) -> Iterator[tuple[J, R | Lost]]:
        busy: dict[str, tuple[J, Any]] = {}
        try:
            worker = yield from self._free_worker(busy)
            for job in jobs:
                # In a partial, the job is sent as it is: Dask would search it for keys.
                future = self._client.submit(
                    partial(_alone, function, job),
                    workers=[worker],
                    allow_other_workers=False,
                    pure=False,
                )
                busy[worker] = job, future
                worker = yield from self._free_worker(busy)
            while busy:
                yield from self._finished(busy)
        finally:
            for _, future in busy.values():
                future.release()

    def close(self) -> None:
        self._client.close()

    def _free_worker(self, busy: dict[str, tuple[J, Any]]) -> Any:
        """Yield results until a worker is free, and return it."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (free := sorted(self._client.nthreads().keys() - busy.keys())):
            if busy:
                yield from self._finished(busy)
                deadline = time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                raise MdosError(f"the cluster at {self._address} has no workers")
            else:
                time.sleep(POLL_SECONDS)
        return free[0]

    def _finished(self, busy: dict[str, tuple[J, Any]]) -> Iterator[tuple[J, Any]]:
        futures = [future for _, future in busy.values()]
        with suppress(TimeoutError, _dask.client.FutureCancelledError):
            _dask.wait(futures, POLL_SECONDS, "FIRST_COMPLETED")
        alive = self._client.nthreads()
        for worker, (job, future) in list(busy.items()):
            result = Lost(f"the worker at {worker} was lost")
            if worker in alive and not future.done():
                continue
            try:
                result = future.result(PATIENCE_SECONDS) if future.done() else result
            except (TimeoutError, _dask.KilledWorker, _dask.CancelledError):
                future.cancel()
            del busy[worker]
            future.release()
            yield job, result


def _alone(function: Callable[[J], R], job: J) -> R:
    """A worker may have several threads, and other coordinators."""
    with _ONE_JOB:
        return function(job)
