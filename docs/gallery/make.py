"""Solve the gallery's examples, or those named, and keep some plots of each, in few colours to keep them small."""

import sys
import tempfile
from pathlib import Path

from PIL import Image

import neuralpde
from neuralpde.runs.examples import examples

ROUGHLY = "stop.error=1e-3"
NETWORK = ["network={kind: mlp, layers: 3, width: 20}", "optimizer={kind: gauss_newton, steps: 60}", "correction=false"]
# For each example: its plots, and what is set for it.
PLOTS = {
    "heat_sink": (["outside"], []),
    "cantilever": (["plot-bent"], [ROUGHLY, 'pde.plots={bent: {show: "S[1][1]", deformed: u}}']),
    "cylinder": (["flow", "plot-vorticity"], [ROUGHLY, "pde.plots={vorticity: v_x - u_y}"]),
    "l_membrane": (["modes"], [ROUGHLY, "pde.fit.lambda={guess: 0, modes: 6}"]),
    "melting": (["solution"], []),
    "shock_and_fan": (["solution", "final_time"], []),
    "string": (["solution", "history", "error", "estimate"], NETWORK),
}


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as results:
        for name in names or PLOTS:
            plots, overrides = PLOTS[name]
            result = neuralpde.train(neuralpde.load(examples()[name], overrides), results)
            print(name, result.verdict, flush=True)
            for plot in plots:
                with Image.open(Path(results, f"{name}-001", "plots", f"{plot}.png")) as image:
                    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
                        Path(__file__).with_name(f"{name}-{plot}.png"), optimize=True
                    )


if __name__ == "__main__":
    main(sys.argv[1:])
