"""A limited-memory BFGS search for a maximum within bounds (Nocedal 1980).

SciPy's cannot be told the curvature, which here spans many orders of magnitude and is cheap to estimate; knowing it
saves most of the steps.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from softclock.arrays import Floats
from softclock.parallel import stop_if_asked

_MEMORY = 25
_MOST_STEPS = 5000
_NEGLIGIBLE_GAIN = 1e-6  # in log likelihood
_GAIN_IN_DOUBT = 0.1  # a search that is stuck with this much still promised has failed


class Hill(Protocol):
    def slope(self, point: Floats) -> tuple[float, Floats]:
        """The height and its gradient."""

    def survey(self, point: Floats) -> None:
        """Measure the curvature, which is costly and so done ever more rarely."""

    def newton(self, point: Floats) -> Callable[[Floats], Floats]:
        """Multiplies by a rough inverse of minus the Hessian near `point`."""

    def advance(self, point: Floats, step: Floats) -> Floats:
        """`point + step`, cut back to the bounds and to a safe distance."""

    def blocked(self, point: Floats, gradient: Floats) -> np.ndarray:
        """Which coordinates the gradient presses against a bound."""


class Summit(NamedTuple):
    point: Floats
    height: float
    converged: bool


def climb(hill: Hill, point: Floats) -> Summit:
    height, gradient = hill.slope(point)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)  # steps, and the falls in gradient along them
    next_survey, n_idle = 0, 0
    for n_steps in range(_MOST_STEPS):
        stop_if_asked()
        if n_steps >= next_survey:
            hill.survey(point)
            next_survey = n_steps + min(4 + 2 * n_steps, 100)
        free = ~hill.blocked(point, gradient)
        direction = free * _direction(free * gradient, history, hill.newton(point))
        tolerance = _NEGLIGIBLE_GAIN + 1e-14 * abs(height)
        for fraction in 0.3 ** np.arange(20):
            trial = hill.advance(point, fraction * direction)
            trial_height, trial_gradient = hill.slope(trial)
            if trial_height >= height + 1e-4 * max(float(gradient @ (trial - point)), 0):
                break
            if not fraction * (gradient @ direction) > tolerance / 100:
                trial_height = -np.inf
                break
        if not trial_height >= height:
            if not history:
                return Summit(point, height, bool(gradient @ direction < _GAIN_IN_DOUBT))
            history.clear()
            continue
        step, fall = trial - point, free * (gradient - trial_gradient)
        if step @ fall > 0:
            history.append((step, fall))
        idle = trial_height - height < tolerance and gradient @ direction < 100 * tolerance
        n_idle = n_idle + 1 if idle else 0
        point, height, gradient = trial, trial_height, trial_gradient
        if n_idle == 3:
            return Summit(point, height, True)
    return Summit(point, height, False)


def _direction(gradient: Floats, history: deque[tuple[Floats, Floats]], newton: Callable[[Floats], Floats]) -> Floats:
    shares = []
    for step, fall in reversed(history):
        shares.append(step @ gradient / (step @ fall))
        gradient = gradient - shares[-1] * fall
    direction = newton(gradient)
    if history:
        step, fall = history[-1]
        direction = direction * (step @ fall / (fall @ newton(fall)))
    for step, fall in history:
        direction = direction + (shares.pop() - fall @ direction / (step @ fall)) * step
    return direction
