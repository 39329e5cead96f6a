"""Every parameter of the adaptive solver, in one value. `benchmarks/ablation.py` measures what each is worth."""

from dataclasses import dataclass, field

from neuralpde.elements.least_squares.adaptivity.adaptive import Adaptivity
from neuralpde.elements.least_squares.effort import Effort
from neuralpde.elements.least_squares.fits.fitting import Fitting
from neuralpde.elements.least_squares.starts.pseudo_time import PseudoTime


@dataclass(frozen=True)
class Controls:
    effort: Effort = field(default_factory=Effort)
    adaptivity: Adaptivity = field(default_factory=Adaptivity)
    pseudo_time: PseudoTime = field(default_factory=PseudoTime)
    fitting: Fitting = field(default_factory=Fitting)
