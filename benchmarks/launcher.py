"""Start a command, and write its times, peak memory and exit status to a file: launcher FILE LIMIT COMMAND...

Linux counts a parent's peak memory towards its child's, so measured commands are started from this small process.
"""

import json
import os
import signal
import sys
import time

from benchmarks.peers import STARTED


def main() -> None:
    path, limit, *command = sys.argv[1:]
    began = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ | {STARTED: repr(time.time())})
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    _, status, usage = os.wait4(child, 0)
    seconds = time.perf_counter() - began
    signal.setitimer(signal.ITIMER_REAL, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with open(path, "w") as file:
        json.dump([seconds, usage.ru_utime + usage.ru_stime, peak, os.waitstatus_to_exitcode(status)], file)


if __name__ == "__main__":
    main()
