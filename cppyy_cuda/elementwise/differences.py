"""The numerical derivative behind `grad="numeric"`: extrapolated differences, with an estimate of their error.

A trial evaluates the function at nine points within a step of x, and fits a polynomial of degree five by least squares.
Its slope at x is the extrapolated difference. The three residuals that are left measure truncation, the function's own
noise and any kink or jump alike, and they give the error. A trial counts only if that is within the tolerance.

The first step suits a function that varies on the scale of 1, or of x if that is less. Smaller steps follow while
rounding leaves them a chance, and then larger ones, which must agree with what the smaller ones saw. The points are on
both sides of x unless the function has no value on one of them.
"""

import math
from collections.abc import Callable

import numpy as np

TOLERANCE = 3e-8  # This is relative to the derivative.
FLOOR = 1e-12  # Near a zero of the derivative, an error of so much of |f| / max(|x|, 1) + |f''| is accepted.
BOTH_SIDES, ABOVE, BELOW = 0, 1, -1
FIRST_STEP, LONGEST_STEP = math.pi / 1200, math.pi / 80  # These are no round numbers, which might be a period.
SMALLER, LARGER = 4, 4  # So many further trials go each way.
EPSILON = float(np.finfo(float).eps)


def _stencil(points: list[float]) -> list[np.ndarray]:
    """Gives the points, the weights of the slope, and the three rows that give residuals as large as its noise."""
    powers = np.vander(points, 6, increasing=True)
    weights = np.linalg.pinv(powers)[1]
    return [np.array(points), weights, *(np.linalg.norm(weights) * np.linalg.svd(powers)[0][:, 6:].T)]


STENCILS = np.array(
    [
        _stencil([0, -1, 1, -0.7549, 0.7549, -0.5302, 0.5302, -0.2763, 0.2763]),
        _stencil([0, 0.0417, 0.1519, 0.3121, 0.5043, 0.6911, 0.8537, 0.9589, 1]),
    ]
)
GAINS = np.linalg.norm(STENCILS[:, 1], axis=1)
# Each use of `slope` and `trial` has its own copy of them, whose globals give this name its function.
value: Callable[..., float]


def trial(
    x: float, at_x: float, step: float, is_one_sided: int, arguments: tuple[object, ...]
) -> tuple[float, float, float, float]:
    """Gives the slope, its error, the part of that which rounding alone would cause, and the steepest secant's scale.

    Where the function is not finite, the slope is NaN and the error is the side on which it is not.
    """
    total = first = second = third = variation = 0.0
    for point in range(1, 9):
        offset = step * STENCILS[is_one_sided, 0, point]
        there = value(x + offset, *arguments)  # noqa: F821
        if not math.isfinite(there):
            return math.nan, math.copysign(1.0, offset), 0.0, 0.0
        change = there - at_x
        variation = max(variation, abs(change))
        total += STENCILS[is_one_sided, 1, point] * change
        first += STENCILS[is_one_sided, 2, point] * change
        second += STENCILS[is_one_sided, 3, point] * change
        third += STENCILS[is_one_sided, 4, point] * change
    estimate = total / step
    rounding = EPSILON / 2 * (abs(at_x) + variation + abs(estimate * x)) * GAINS[is_one_sided] / abs(step)
    return estimate, max(abs(first), abs(second), abs(third)) / abs(step) + rounding, rounding, variation / abs(step)


def slope(x: float, side: int, arguments: tuple[object, ...]) -> float:
    """Gives the derivative of `value(x, *arguments)`, or NaN if no trial settles. It evaluates only on `side`."""
    at_x = value(x, *arguments)  # noqa: F821
    if not math.isfinite(at_x) or not math.isfinite(x):
        return math.nan
    scale = max(abs(x), 1.0)
    base = FIRST_STEP * (abs(x) if 1e-290 < abs(x) < 1 else 1.0)
    growth = max(4.0, (LONGEST_STEP * scale / base) ** (1 / LARGER))
    while True:
        number, edge, widest, is_flat, may_be_flat = 0, 0, 0.0, False, True
        lowest, highest = -math.inf, math.inf  # A longer step must give a slope between these.
        while number <= SMALLER + LARGER:
            step = base / 16.0**number if number <= SMALLER else base * growth ** (number - SMALLER)
            number += 1
            if not 1e-9 * abs(x) < step < 1.01 * LONGEST_STEP * scale:
                continue
            estimate, error, rounding, secant = trial(x, at_x, -step if side == BELOW else step, abs(side), arguments)
            if math.isnan(estimate):
                edge = int(error)
                continue
            allowed = TOLERANCE * abs(estimate) + FLOOR * (abs(at_x) / scale + secant / FIRST_STEP)
            widest = widest or secant
            if at_x == 0 and may_be_flat and abs(estimate) <= error < FLOOR * widest:  # It is as flat as x ** 6 at 0.
                return 0.0
            if estimate == 0 and error == rounding:  # The step may be too short for the function to notice.
                if step >= FIRST_STEP and may_be_flat and error <= allowed:
                    return 0.0
                is_flat |= error <= allowed
            elif error <= allowed and (number <= SMALLER + 1 or lowest <= estimate <= highest):
                return 0.0 if at_x == 0 and abs(estimate) < 10 * error else estimate
            else:
                may_be_flat &= abs(estimate) <= 30 * error
                lowest, highest = max(lowest, estimate - 30 * error), min(highest, estimate + 30 * error)
            if 16 * rounding > allowed:
                number = max(number, SMALLER + 1)
        if is_flat and may_be_flat:
            return 0.0
        if side != BOTH_SIDES or not edge:
            return math.nan
        side = -edge
