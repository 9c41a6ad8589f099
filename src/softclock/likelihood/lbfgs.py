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


class Objective(Protocol):
    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        """Of the log likelihood, with any barrier."""

    def update_curvature(self, point: Floats) -> None:
        """Measure the curvature, which is costly and so done ever more rarely."""

    def preconditioner(self, point: Floats) -> Callable[[Floats], Floats]:
        """Multiplies by a rough inverse of minus the Hessian near `point`."""

    def advance(self, point: Floats, step: Floats) -> Floats:
        """`point + step`, cut back to the bounds and to a safe distance."""

    def active_bounds(self, point: Floats, gradient: Floats) -> np.ndarray:
        """Which coordinates the gradient presses against a bound."""


class Optimum(NamedTuple):
    point: Floats
    value: float
    converged: bool


def maximise(objective: Objective, point: Floats) -> Optimum:
    value, gradient = objective.value_and_gradient(point)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)  # steps, and the decreases in gradient along them
    next_update, n_idle = 0, 0
    for n_steps in range(_MOST_STEPS):
        stop_if_asked()
        if n_steps >= next_update:
            objective.update_curvature(point)
            next_update = n_steps + min(4 + 2 * n_steps, 100)
        free = ~objective.active_bounds(point, gradient)
        direction = free * _direction(free * gradient, history, objective.preconditioner(point))
        tolerance = _NEGLIGIBLE_GAIN + 1e-14 * abs(value)
        for fraction in 0.3 ** np.arange(20):
            trial = objective.advance(point, fraction * direction)
            trial_value, trial_gradient = objective.value_and_gradient(trial)
            if trial_value >= value + 1e-4 * max(float(gradient @ (trial - point)), 0):
                break
            if not fraction * (gradient @ direction) > tolerance / 100:
                trial_value = -np.inf
                break
        if not trial_value >= value:
            if not history:
                return Optimum(point, value, bool(gradient @ direction < _GAIN_IN_DOUBT))
            history.clear()
            continue
        step, decrease = trial - point, free * (gradient - trial_gradient)
        if step @ decrease > 0:
            history.append((step, decrease))
        idle = trial_value - value < tolerance and gradient @ direction < 100 * tolerance
        n_idle = n_idle + 1 if idle else 0
        point, value, gradient = trial, trial_value, trial_gradient
        if n_idle == 3:
            return Optimum(point, value, True)
    return Optimum(point, value, False)


def _direction(
    gradient: Floats, history: deque[tuple[Floats, Floats]], precondition: Callable[[Floats], Floats]
) -> Floats:
    alphas = []
    for step, decrease in reversed(history):
        alphas.append(step @ gradient / (step @ decrease))
        gradient = gradient - alphas[-1] * decrease
    direction = precondition(gradient)
    if history:
        step, decrease = history[-1]
        direction = direction * (step @ decrease / (decrease @ precondition(decrease)))
    for step, decrease in history:
        direction = direction + (alphas.pop() - decrease @ direction / (step @ decrease)) * step
    return direction
