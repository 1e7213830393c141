"""The worker process: it carries out the jobs that arrive on standard input, which is a socket."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import sys
import traceback

from mublaslt_dialect.errors import CompileError, Error, explain
from mublaslt_mlir.compiler.worker import Reply, Request
from mublaslt_mlir.processes import prepare_to_run_mlir


def main(lifeline: int) -> None:
    prepare_to_run_mlir(lifeline)
    # Most of a job's objects live until it ends, so frequent collections would find little.
    gc.set_threshold(100_000)
    with open(0, "rb", closefd=False) as requests, open(0, "wb", closefd=False) as replies:
        while requests.peek(1):
            reply = _answer(pickle.load(requests))
            sys.stdout.flush()
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            # An idle worker holds neither the caller's folder nor its program.
            os.chdir(os.sep)
            del reply
            gc.collect()


def _answer(request: Request) -> Reply:
    os.environ.clear()
    os.environ.update(request.environment)
    sys.path[:] = request.import_path
    sys.setrecursionlimit(request.recursion_limit)
    with contextlib.suppress(OSError):
        os.chdir(request.folder)
    try:
        return Reply(request.take_call()())
    except Error as error:
        return Reply(error=error)
    except Exception as error:
        return Reply(error=CompileError(explain(error)), traceback=traceback.format_exc())


if __name__ == "__main__":
    main(int(sys.argv[1]))
