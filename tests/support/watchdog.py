"""A bound on the time and memory that reading an input may take."""

import resource
import signal
import sys

from .children import in_child

# Only a guard against hanging: processor time, and many times what any input takes.
_CPU_SECONDS = 60


def survives(work):
    """In a child, which ends if it runs on and on, or takes a GiB more than it had."""

    def guarded():
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
        before = _peak_bytes()
        work()
        assert _peak_bytes() - before < 1 << 30

    outcome = in_child(guarded)
    assert outcome.code == 0, outcome.stderr


def _peak_bytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
