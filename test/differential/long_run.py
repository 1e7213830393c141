"""The long run: `PYTHONPATH=test python -m differential.long_run --programs 20000`.

Each program has a number, its seed. Programs run in a child process, so that a crash or a hang
is put down to the one that caused it. `--minimize NUMBER` prints the smallest that fails alike.
"""

import argparse
import collections
import multiprocessing
import os
import re
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

from mublaslt_mlir.probe import device_profile

from .check import check
from .choices import Choices
from .programs import generate

SECONDS_PER_PROGRAM = 300


def _serve(connection, target):
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        choose = (
            Choices.from_seed(request) if isinstance(request, int) else Choices.replaying(request)
        )
        program = generate(choose, target)
        try:
            report = check(program, target)
        except Exception as error:
            connection.send((f"{type(error).__name__}: {error}", []))
        else:
            names = [name for record in report for name in record.absorbed]
            connection.send((None, names + ["lowered" for record in report if record.lowered]))


class Worker:
    def __init__(self, target):
        self.target, self.process = target, None

    def run(self, request):
        """Takes a seed or a list of choices. Returns the failure, if any, and what was fused."""
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.target), daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send(request)
        try:
            if self.connection.poll(SECONDS_PER_PROGRAM):
                return self.connection.recv()
            failure = "hang"
        except (EOFError, ConnectionError):
            self.process.join()
            failure = f"crash: exit code {self.process.exitcode}"
        self.process.kill()
        self.process = None
        return failure, []


def kind_of(failure):
    first = failure.splitlines()[0]
    return "wrong value" if "wrong value" in first else re.sub(r"\d+", "N", first)[:100]


def minimize(worker, seed):
    """Sets runs of choices to 0, or drops them, for as long as the failure stays of one kind."""
    choose = Choices.from_seed(seed)
    program, made = generate(choose), choose.made
    failure, _ = worker.run(made)
    tried = set()
    for span in (16, 4, 1, 2, 1) if failure else ():
        start = 0
        while start < len(made):
            for middle in ([0] * span, []):
                choose = Choices.replaying(made[:start] + middle + made[start + span :])
                smaller = generate(choose)
                text = repr(smaller)
                if len(text) >= len(repr(program)) or text in tried:
                    continue
                tried.add(text)
                outcome, _ = worker.run(choose.made)
                if outcome and kind_of(outcome) == kind_of(failure):
                    program, made, failure = smaller, choose.made, outcome
            start += span
    return program, failure


def _outcomes(target, seeds, jobs):
    local = threading.local()

    def run(seed):
        if not hasattr(local, "worker"):
            local.worker = Worker(target)
        return seed, *local.worker.run(seed)

    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(run, seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(target, seeds, jobs):
    failures, fused = collections.defaultdict(list), collections.Counter()
    for done, (seed, failure, names) in enumerate(_outcomes(target, seeds, jobs), 1):
        fused.update(names)
        if failure:
            failures[kind_of(failure)].append(seed)
            print(f"program {seed}: {failure.splitlines()[0][:300]}", flush=True)
        if done % 500 == 0:
            print(f"{done} programs run", flush=True)
    print(
        f"{len(seeds)} programs, {sum(map(len, failures.values()))} failures; fused: {dict(fused)}"
    )
    for kind, numbers in failures.items():
        print(f"{len(numbers)} x {kind}: programs {numbers[:10]}")
    return bool(failures)


def main():
    parser = argparse.ArgumentParser(prog="python -m differential.long_run", description=__doc__)
    parser.add_argument("--target", default="host")
    parser.add_argument("--programs", type=int, default=20000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first program")
    parser.add_argument("--jobs", type=int, default=1, help="the number of child processes")
    parser.add_argument("--show", type=int, nargs="+", metavar="NUMBER", help="only print these")
    parser.add_argument("--minimize", type=int, nargs="+", metavar="NUMBER")
    options = parser.parse_args()
    if options.show:
        print(*(repr(generate(Choices.from_seed(seed))) for seed in options.show))
        return False
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(MUBLASLT_CACHE_DIR=cache, MUBLASLT_CACHE_MB="0")
        if options.jobs > 1:
            os.environ.setdefault("OMP_NUM_THREADS", "2")
        device_profile(options.target)
        if not options.minimize:
            seeds = range(options.first, options.first + options.programs)
            return run_all(options.target, seeds, options.jobs)
        worker = Worker(options.target)
        outcomes = [minimize(worker, seed) for seed in options.minimize]
        for seed, (program, failure) in zip(options.minimize, outcomes, strict=True):
            print(f"program {seed}: {failure}{program!r}" if failure else f"program {seed} passes")
        return any(failure for _, failure in outcomes)


if __name__ == "__main__":
    sys.exit(main())
