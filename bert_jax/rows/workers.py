"""Running a function over a stream on all cores, in order and in bounded memory."""

import pickle
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

import loky

from bert_jax.errors import UserError

Result = TypeVar("Result")
_IDLE_SECONDS = 20  # Workers whose parent was killed leave by themselves.
_function: Callable[..., Any]


@dataclass(frozen=True)
class Jobs(Generic[Result]):
    """The results of a function over a stream of arguments, computed when iterated."""

    function: Callable[..., Result]
    arguments: Iterable[tuple]

    def __iter__(self) -> Iterator[Result]:
        return _parallel_starmap(self.function, self.arguments)


def skip(results: Iterable[Result], count: int) -> Iterable[Result]:
    """All but the first results, without computing those where that can be avoided."""
    if isinstance(results, Jobs):
        return Jobs(results.function, islice(results.arguments, count, None))
    return islice(results, count, None)


def _parallel_starmap(function: Callable[..., Result], jobs: Iterable[tuple]) -> Iterator[Result]:
    """`function` travels to each worker once. Unlike multiprocessing, loky neither forks a
    process that runs JAX nor needs a `__main__` guard in the caller's script."""
    jobs = iter(jobs)
    first = list(islice(jobs, max(2, loky.cpu_count())))
    workers = min(len(first), loky.cpu_count())
    if workers < 2:
        yield from (function(*job) for job in chain(first, jobs))
        return
    pool = loky.ProcessPoolExecutor(
        workers,
        timeout=_IDLE_SECONDS,
        initializer=_install,
        initargs=(function,),
        env={"TOKENIZERS_PARALLELISM": "false"},
    )
    folder = TemporaryDirectory()
    try:
        running: deque = deque()
        for number, job in enumerate(chain(first, jobs)):
            running.append(pool.submit(_call, Path(folder.name, str(number)), job))
            if len(running) > 2 * workers:
                yield _collect(running.popleft().result())
        yield from (_collect(future.result()) for future in running)
    except loky.BrokenProcessPool:
        raise UserError(
            "A worker was killed, perhaps for lack of memory. Run the same command to resume, "
            "with fewer workers if need be: LOKY_MAX_CPU_COUNT=1."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)
        folder.cleanup()


def _install(function: Callable[..., Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and ends them.


def _call(path: Path, job: tuple) -> Path:
    """Results travel as files. If a worker died while it filled the pool's pipe with one, the pool
    would wait for the rest for ever."""
    path.write_bytes(pickle.dumps(_function(*job), pickle.HIGHEST_PROTOCOL))
    return path


def _collect(path: Path) -> Any:
    result = pickle.loads(path.read_bytes())
    path.unlink()
    return result
