"""The long run: `PYTHONPATH=test python -m differential.long_run --programs 20000 --jobs 2`.

Each program has a number, its seed. Several are compiled as one function, in a child process.
If that fails, crashes or hangs, they run one by one, to find the one to blame.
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

from mublaslt_mlir.compiler import jobs
from mublaslt_mlir.probe import device_profile

from . import unoptimized
from .check import check
from .choices import Choices
from .long_axis import draws_long_axis
from .programs import generate, joined

TIME_LIMIT = 300


def _check_all(requests, target):
    groups = collections.defaultdict(list)
    for request in requests:
        source = Choices.from_seed if isinstance(request, int) else Choices.replaying
        program = generate(source(request), target)
        groups[program.numerics].append(program)
    records = [record for group in groups.values() for record in check(joined(group), target)]
    return [name for x in records if x.lowered for name in ("lowered", *x.absorbed)]


def _serve(connection, options):
    if options.unoptimized:
        jobs.build_program = unoptimized.build_program
    while True:
        try:
            requests = connection.recv()
        except EOFError:
            return
        try:
            connection.send((None, _check_all(requests, options.target)))
        except Exception as error:
            connection.send((f"{type(error).__name__}: {error}", []))


class Worker:
    def __init__(self, options):
        self.options, self.process = options, None

    def run(self, *requests):
        """Takes seeds or lists of choices. Returns the failure, if any, and what was fused."""
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.options), daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send(requests)
        try:
            if self.connection.poll(TIME_LIMIT):
                return self.connection.recv()
            failure = "hang"
        except (EOFError, ConnectionError):
            self.process.join()
            failure = f"crash: exit code {self.process.exitcode}"
        self.process.kill()
        self.process = None
        return failure, []

    def blame(self, seeds):
        """Returns the failures by the programs' numbers, and what was fused."""
        failure, fused = self.run(*seeds)
        if not failure:
            return {}, fused
        alone = {str(seed): self.run(seed) for seed in seeds}
        failures = {seed: why for seed, (why, _) in alone.items() if why}
        fused = [name for _, names in alone.values() for name in names]
        return failures or {f"{seeds[0]} to {seeds[-1]} together": failure}, fused


def kind_of(failure):
    first = failure.splitlines()[0]
    return "wrong value" if "wrong value" in first else re.sub(r"\d+", "N", first)[:80]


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


def _outcomes(options, groups):
    local = threading.local()

    def run(seeds):
        if not hasattr(local, "worker"):
            local.worker = Worker(options)
        return len(seeds), *local.worker.blame(seeds)

    pool = ThreadPoolExecutor(options.jobs)
    try:
        yield from pool.map(run, groups)
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(options):
    seeds = range(options.first, options.first + options.programs)
    groups = [seeds[i : i + options.together] for i in range(0, len(seeds), options.together)]
    kinds, fused, done = collections.defaultdict(list), collections.Counter(), 0
    for count, failures, names in _outcomes(options, groups):
        fused.update(names)
        for number, failure in failures.items():
            kinds[kind_of(failure)].append(number)
            print(f"program {number}: {failure.splitlines()[0][:300]}", flush=True)
        done += count
        if done % 500 < count:
            print(f"{done} programs run", flush=True)
    long, failed = sum(draws_long_axis(Choices.from_seed(seed)) for seed in seeds), kinds.values()
    print(f"{done} programs, {long} with a long axis, {sum(map(len, failed))} failures")
    print(f"fused: {dict(fused)}")
    for kind, numbers in kinds.items():
        print(f"{len(numbers)} x {kind}: programs {', '.join(numbers[:10])}")
    return bool(kinds)


def _options():
    parser = argparse.ArgumentParser(prog="python -m differential.long_run", description=__doc__)
    parser.add_argument("--target", default="host")
    parser.add_argument("--programs", type=int, default=20000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first program")
    parser.add_argument("--jobs", type=int, default=1, help="the number of child processes")
    parser.add_argument("--together", type=int, default=10, help="programs in one function")
    parser.add_argument("--unoptimized", action="store_true", help="save time: run LLVM at O0")
    numbers = {"type": int, "nargs": "+", "metavar": "NUMBER"}
    parser.add_argument("--show", help="only print these programs", **numbers)
    parser.add_argument("--minimize", help="print the smallest that fail as these do", **numbers)
    return parser.parse_args()


def main():
    options = _options()
    if options.show:
        print(*(repr(generate(Choices.from_seed(seed))) for seed in options.show))
        return False
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(MUBLASLT_CACHE_DIR=cache, MUBLASLT_CACHE_MB="0")
        os.environ.setdefault("OMP_NUM_THREADS", "2")
        # Idle threads that spin would take the cores from the other children.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        device_profile(options.target)
        if not options.minimize:
            return run_all(options)
        worker = Worker(options)
        outcomes = [minimize(worker, seed) for seed in options.minimize]
        for seed, (program, failure) in zip(options.minimize, outcomes, strict=True):
            print(f"program {seed}: {failure}{program!r}" if failure else f"program {seed} passes")
        return any(failure for _, failure in outcomes)


if __name__ == "__main__":
    sys.exit(main())
