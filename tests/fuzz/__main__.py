"""Each input must give a result or one of our own errors, in bounded time and memory."""

import argparse
import logging
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter

import onmt
import runtime as rt
from tests.fuzz.targets import TARGETS

MAX_SECONDS, MAX_MEGABYTES = 10, 1000


def too_slow(*_):
    raise AssertionError(f"over {MAX_SECONDS} s of the processor's time")


def fuzz(name, numbers):
    """Returns the number of faults. It prints the first of each kind."""
    counts, unit = Counter(), 1e6 if sys.platform == "darwin" else 1e3
    with TARGETS[name]() as each:
        for number in numbers:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            try:
                try:
                    each(random.Random(f"{name} {number}"))
                    counts["results"] += 1
                except (onmt.UserError, rt.errors.OpError):
                    counts["errors"] += 1
                grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / unit
                assert grown < MAX_MEGABYTES, f"took {grown:.0f} MB more"
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                if not counts[kind := (type(error), place.filename, place.lineno)]:
                    print(f"{name} {number}:", traceback.format_exc(-3)[:1500], flush=True)
                counts.update([kind, "faults"])
            signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{name}:", ", ".join(f"{counts[x]} {x}" for x in ("results", "errors", "faults")))
    return counts["faults"]


parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
parser.add_argument("target", choices=TARGETS)
parser.add_argument("count", type=int)
parser.add_argument("--first", type=int, default=0, help="an input depends on its number alone")
args = parser.parse_args()
logging.disable()
signal.signal(signal.SIGPROF, too_slow)
with tempfile.TemporaryDirectory() as work:
    os.chdir(work)
    sys.exit(bool(fuzz(args.target, range(args.first, args.first + args.count))))
