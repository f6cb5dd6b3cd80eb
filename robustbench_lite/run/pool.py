"""Worker processes: one for each GPU, or several on the CPU. A plugin that crashes takes down only its own."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

import loky

from robustbench_lite.contract.errors import InputError, RunError
from robustbench_lite.run.setting import Setting

_MAX_CPU_WORKERS = 8
_ATTEMPTS = 2


class Worker:
    def __init__(self, setting: Setting, in_process: bool) -> None:
        self.setting, self.closed = setting, False
        self._executor = None if in_process else _start()

    def call(self, task: str, *arguments: Any) -> Any:
        """Run a task of `worker.py`. If the process dies, it is tried once more on a new one."""
        if self._executor is None:
            return perform(task, self.setting, *arguments)
        for _ in range(_ATTEMPTS):
            try:
                return self._executor.submit(perform, task, self.setting, *arguments).result()
            except loky.BrokenProcessPool:
                if self.closed:
                    break
                self._executor = _start()
        raise RunError("Its worker process crashed, or was killed for lack of memory, twice.")

    def close(self) -> None:
        self.closed = True
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
        else:
            from robustbench_lite.run.worker import forget

            forget()


class Pool:
    """With `workers` 0, everything runs in this process."""

    def __init__(self, setting: Setting, workers: int | None) -> None:
        self._setting, self._wanted, self._cores = setting, workers, loky.cpu_count()
        # Two start at once, while it is not yet known how many are needed: importing torch takes seconds.
        first = min(2, self._cores) if workers is None else min(2, max(workers, 1))
        self.workers = [Worker(setting, workers == 0) for _ in range(first)]
        self.description, self.kind = "", "cpu"
        self._devices: list[str] = []

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.close()

    def choose_devices(self, wanted: str | None) -> None:
        found = self.call("devices", wanted)
        self.kind, self.description = found[0][0].partition(":")[0], ", ".join(dict.fromkeys(name for _, name in found))
        default = min(self._cores, _MAX_CPU_WORKERS) if self.kind == "cpu" and len(found) == 1 else len(found)
        self._devices = [
            found[index % len(found)][0] for index in range(default if self._wanted is None else max(self._wanted, 1))
        ]

    def call(self, task: str, *arguments: Any) -> Any:
        return self.workers[0].call(task, *arguments)

    def map[T](self, work: Callable[[Worker, T, T | None], Any], items: Sequence[T]) -> Iterator[tuple[T, Any]]:
        """Each item with its result or its exception, as they finish. `work` also gets the item it will do next."""
        return spread(work, items, self.engage(len(items)))

    def engage(self, tasks: int) -> list[Worker]:
        """As many workers as the tasks can keep busy, sharing the cores between them."""
        devices = self._devices[: max(tasks, 1)]
        self.workers += [Worker(self._setting, False) for _ in devices[len(self.workers) :]]
        threads = 0 if self._wanted == 0 else max(1, self._cores // len(devices))
        for worker, device in zip(self.workers, devices, strict=False):
            worker.setting = replace(self._setting, device=device, threads=threads)
        return self.workers[: len(devices)]


def spread[T](
    work: Callable[[Any, T, T | None], Any], items: Sequence[T], workers: Sequence[Any]
) -> Iterator[tuple[T, Any]]:
    waiting, lock = deque(items), threading.Lock()

    def take(spare: int = 0) -> T | None:
        with lock:
            return waiting.popleft() if len(waiting) > spare else None

    def serve(worker: Any) -> Iterator[tuple[T, Any]]:
        item = take()
        while item is not None:
            # Near the end nothing is held in reserve, or another worker might stand idle.
            upcoming = take(spare=4 * len(workers))
            try:
                result = work(worker, item, upcoming)
            except Exception as error:
                result = error
            yield item, result
            item = take() if upcoming is None else upcoming

    if len(workers) == 1:
        yield from serve(workers[0])
        return
    finished: SimpleQueue[tuple[T, Any]] = SimpleQueue()
    for worker in workers:
        threading.Thread(target=deque, args=(map(finished.put, serve(worker)), 0), daemon=True).start()
    try:
        for _ in items:
            yield finished.get()
    finally:
        waiting.clear()


def perform(task: str, setting: Setting, *arguments: Any) -> Any:
    from robustbench_lite.run import worker

    try:
        return worker.perform(task, setting, *arguments)
    except InputError, RunError:
        raise
    except (Exception, SystemExit) as error:
        # A plugin's own exception class may not exist in the process that receives it.
        raise RunError(f"{type(error).__name__}: {error}") from error


def _start() -> Any:
    executor = loky.ProcessPoolExecutor(1, initializer=_settle_in, initargs=(os.getpid(),))
    executor.submit(_warm_up)
    return executor


def _warm_up() -> None:
    import robustbench_lite.run.worker  # noqa: F401


def _settle_in(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What plugins print must not mix with the tables or the JSON.
    os.dup2(2, 1)
    # Loky would take the loaded models for a leak, and restart the process.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
