"""`python -m kernels warm` compiles every kernel ahead, which takes a minute or two on two cores.

It fills the cache under NUMBA_CACHE_DIR, or the user's cache folder, and deletes what is stale.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed

from tqdm import tqdm

from kernels import jit
from kernels.runtime.cache import cache_folder, prune
from kernels.runtime.parallel import thread_count
from kernels.warming import jobs


def _compile_all() -> None:
    """Numba compiles on one thread, so each core gets a process. Ctrl-C ends those at once."""
    os.environ["DIGITBENCH_QUIET"] = "1"
    calls, context = jobs(), multiprocessing.get_context("spawn")
    workers = min(thread_count(), len(calls))
    pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        finished = as_completed(map(pool.submit, calls))
        for job in tqdm(finished, "compiling", len(calls), unit="job", disable=None):
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def warm() -> int:
    folder = cache_folder()
    if not jit.KEEPS_CODE:
        print("error: with this Numba, or its settings, no code can be kept", file=sys.stderr)
        return 1
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        print(f"error: {folder}: {error.strerror}; set NUMBA_CACHE_DIR", file=sys.stderr)
        return 1
    stale = prune()
    _compile_all()
    sizes = [path.stat().st_size for path in folder.glob("*.nbc")]
    print(f"{len(sizes)} kernels ({sum(sizes) / 1e6:.0f} MB) in {folder}; {stale} stale deleted")
    return 0


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m kernels", description=__doc__)
    parser.add_argument("job", choices=["warm"])
    parser.parse_args(arguments)
    try:
        return warm()
    except KeyboardInterrupt:
        print("interrupted; what was compiled is kept", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
