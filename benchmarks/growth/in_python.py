"""Do one thing through Python, and print its CPU seconds less those of the import: in_python ACTION PATH..."""

import sys
import time

import numpy as np

from neuralpde import evaluate, load, open_run, train


def main(action: str, path: str, *others: str) -> None:
    points = np.loadtxt(others[0], delimiter=",", skiprows=1) if others else np.zeros((0, 0))
    began = time.process_time()
    match action:
        case "train":
            train(load(path), results=None)
        case "call":
            open_run(path)["u"](*points.T)
        case "evaluate":
            evaluate(path)
    print(time.process_time() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
