"""Say in words what is wrong with a fit."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from neuralpde.accuracy.assessment import Fault
from neuralpde.elements.least_squares.fits.noise import Noise

# The equations fail the data if the reduced chi-square exceeds 1 by this much, and by this many standard deviations.
_EXCESS, _DEVIATIONS = 3.0, 6.0
# A misfit worth a remark: in units of the stated noise, and else of the data's spread.
_ABOVE_STATED, _ABOVE_CLEAN = 1.5, 1e-6
# Neighbouring misfits are alike above this correlation, if that is also this many standard deviations.
_ALIKE, _ALIKE_DEVIATIONS = 0.5, 3.0
# A constant is hardly identified at this relative standard error, and two are hardly told apart at this correlation.
_VAGUE, _ENTANGLED = 0.5, 0.999
# Uneven noise is worth a remark once it widens a standard error by this factor.
_UNEVEN = 1.4


def unidentified(names: Sequence[str]) -> str:
    listed = " and ".join(f"'{name}'" for name in names)
    advice = "Fix a constant under 'define', measure something that depends on it, or give a guess nearer the truth."
    return f"The conditions and data do not identify {listed}. {advice}"


def fit_fault(noise: Noise) -> Fault | None:
    if noise.unidentified:
        return Fault("undetermined", unidentified(noise.unidentified))
    allowed = max(_EXCESS, _DEVIATIONS * np.sqrt(2 / max(noise.freedom, 1)))
    if not noise.stated or noise.misfit**2 - 1 <= allowed:
        return None
    blamed = "Within the ranges of the constants, the equations" if noise.resting else "The equations"
    return Fault("inconsistent", f"{blamed} do not explain the data: the misfit is {noise.misfit:.3g} times 'sigma'.")


def about_noise(noise: Noise, fitted: Mapping[str, float]) -> Iterator[str]:
    for name, bound in noise.resting.items():
        yield f"'{name}' rests on its bound of {bound:g}, and the data ask for a value beyond it. Widen its 'range'."
    if noise.unidentified:
        return
    is_notable = noise.misfit > (_ABOVE_STATED if noise.stated else _ABOVE_CLEAN)
    is_noisy = is_notable or noise.stated
    if noise.stated:
        yield f"The misfit is {noise.misfit:.2g} times the stated noise."
    elif is_notable:
        yield f"The misfit is {noise.misfit:.2g} of the data's spread, taken as noise. Give 'sigma' to have it judged."
    alike = max(_ALIKE, _ALIKE_DEVIATIONS / np.sqrt(max(noise.freedom, 1)))
    if is_notable and noise.correlation > alike and not noise.resting:
        yield "Neighbouring misfits are alike, which noise would not be: the equations may not describe these data."
    for name, error in noise.standard_errors.items():
        if is_noisy and error is not None and error > _VAGUE * abs(fitted[name]) and name not in noise.resting:
            yield f"The data hardly identify '{name}': its standard error is {error:.2g}."
    errors = np.sqrt(noise.covariance.diagonal())
    uneven = [
        f"{wider:.2g} for '{name}'"
        for (name, usual), wider in zip(noise.standard_errors.items(), errors, strict=True)
        if is_notable and usual and wider > _UNEVEN * usual
    ]
    if uneven:
        yield (
            f"The noise looks uneven, which would raise the standard errors to {' and '.join(uneven)}. "
            "Give each measurement its 'sigma' for a better fit."
        )
    for (i, first), (j, second) in combinations(enumerate(fitted), 2):
        if is_noisy and abs(noise.covariance[i, j]) > _ENTANGLED * errors[i] * errors[j]:
            yield f"The fit is ill conditioned: the data hardly tell a change of '{first}' from one of '{second}'."
