"""Train through the Python interface and print the metrics, twice if that is quick: in_python CONFIG OVERRIDE..."""

import json
import sys
import tempfile
import time

import neuralpde

_QUICK = 10


def main(path: str, *overrides: str) -> None:
    for _ in range(2):
        with tempfile.TemporaryDirectory() as results:
            began = time.perf_counter()
            load = neuralpde.load
            imported = time.perf_counter()
            config = load(path, overrides)
            timings = {"import": imported - began, "load": time.perf_counter() - imported}
            metrics = neuralpde.train(config, results).metrics
            seconds = time.perf_counter() - began
        print(json.dumps({**metrics, "seconds": seconds, "timings": timings | metrics["timings"]}))
        if seconds > _QUICK:
            break


if __name__ == "__main__":
    main(*sys.argv[1:])
