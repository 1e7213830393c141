"""The long run: `PYTHONPATH=test python -m mutations.long_run --mutants 2000`.

Each mutant goes to `ml.compile` and to every tool. They run in a child process, so that a crash
or a hang is seen and named.
"""

import argparse
import collections
import contextlib
import io
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import mublaslt_mlir as ml
from mublaslt_mlir.tools import compile as compile_tool
from mublaslt_mlir.tools import opt, run

from .mutants import mutant

TIME_LIMIT = 120
MEMORY_LIMIT = 4 << 30
# The worker's last resort is no fault, but an exception in our own code is.
FAULT = re.compile("Traceback|internal error")


def _compile(path, target):
    try:
        ml.compile(path, target, profile="")
    except ml.Error as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _opt(path, target):
    """Its driver can run only once in a process, and writes to the descriptors themselves."""
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        if not (child := os.fork()):
            signal.alarm(TIME_LIMIT)
            os.dup2(errors.fileno(), 2)
            sys.stderr = sys.__stderr__
            sys.argv[1:] = [str(path), f"--mublaslt-pipeline=target={target}", "-o", os.devnull]
            try:
                os._exit(opt.main())
            finally:
                traceback.print_exc()
                os._exit(2)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        errors.seek(0)
        print(errors.read(), file=sys.stderr)
    return status


TOOLS = {
    "ml.compile": _compile,
    "mublaslt-opt": _opt,
    "mublaslt-run": lambda path, _: run.main([str(path)]),
    "mublaslt-compile": lambda path, _: compile_tool.main([str(path), "-o", f"{path.parent}/m.o"]),
}


def _outcome(tool, path, target):
    said = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
        try:
            status = TOOLS[tool](path, target)
        except Exception:
            return f"fault: {traceback.format_exc()}"
    if status not in (0, 1) or FAULT.search(said.getvalue()):
        return f"fault: status {status}: {said.getvalue()}"
    if status and not said.getvalue().strip():
        return "fault: it failed and did not say why"
    return "refused" if status else "accepted"


def _serve(connection, cases, folder):
    os.environ["MUBLASLT_CACHE_DIR"] = folder
    # A mutant may ask for any amount of memory.
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    run._TIMING_SECONDS = 0
    for seed, tool in cases:
        signal.alarm(TIME_LIMIT + 10)
        (path := Path(folder, "mutant.mlir")).write_bytes(mutant(seed))
        connection.send(_outcome(tool, path, "musa" if seed % 4 == 3 else "host"))


def outcomes(seeds):
    """Yields each seed with each tool, and "accepted", "refused" or an account of the fault."""
    context = multiprocessing.get_context("spawn")
    cases = collections.deque((seed, tool) for seed in seeds for tool in TOOLS)
    with tempfile.TemporaryDirectory() as folder:
        while cases:
            ours, theirs = context.Pipe(duplex=False)
            child = context.Process(target=_serve, args=(theirs, list(cases), folder), daemon=True)
            child.start()
            theirs.close()
            with ours, contextlib.suppress(EOFError):
                while cases:
                    outcome = ours.recv()
                    yield *cases.popleft(), outcome
            child.join()
            if cases:
                how = "hang" if child.exitcode == -signal.SIGALRM else f"exit {child.exitcode}"
                yield *cases.popleft(), f"fault: {how}"


def main():
    parser = argparse.ArgumentParser(prog="python -m mutations.long_run", description=__doc__)
    parser.add_argument("--mutants", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print this mutant")
    options = parser.parse_args()
    if options.show is not None:
        sys.stdout.buffer.write(mutant(options.show))
        return False
    counts = collections.Counter()
    for seed, tool, outcome in outcomes(range(options.first, options.first + options.mutants)):
        counts[tool, outcome.partition(":")[0]] += 1
        if outcome.startswith("fault"):
            print(f"mutant {seed}, {tool}: {outcome.strip()[-600:]}", flush=True)
    print(*(f"{tool}: {count} {kind}" for (tool, kind), count in sorted(counts.items())), sep="\n")
    return any(kind == "fault" for _, kind in counts)


if __name__ == "__main__":
    sys.exit(main())
