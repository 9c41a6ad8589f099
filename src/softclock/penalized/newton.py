"""Newton's method with an active set for the bounds on ages."""

import math

from softclock.arrays import Floats
from softclock.jit import bare_kernel, inline_kernel
from softclock.penalized.elimination import Factors, eliminate, level_is_free, level_slope, response
from softclock.penalized.objective import Terms, count_loci, evaluate

CONVERGED, RAN_AWAY, STALLED = range(3)
MOST_ITERATIONS = 3000
KEPT = 0.2  # the least share of a duration or a rate that survives a step
ROUNDING = 1e-13  # of the objective, relative
HAIR = 1e-10  # of an age, relative


@inline_kernel
def _downward(terms: Terms, rank: int) -> int:
    node = rank + terms.root
    return node if node < terms.parent.size else node - terms.parent.size


@inline_kernel
def _copy(source: Floats, target: Floats) -> None:
    for index in range(source.size):
        target.flat[index] = source.flat[index]


@inline_kernel
def _solve_levels(terms: Terms, work: Factors, node: int, length: float) -> None:
    """Fill in a node's steps in its level unknowns, once that in its age is known."""
    loci, parent = count_loci(terms.several), terms.parent[node]
    for locus in range(loci - 1, -1, -1):
        free = level_is_free(terms, node, locus)
        work.step[node, locus] = response(work, node, parent, locus, loci + 1, length) if free else 0.0


@inline_kernel
def _step_levels(terms: Terms, work: Factors, point: Floats, node: int) -> None:
    """Turn the steps in a node's level unknowns into those in its levels, to first order."""
    loci, parent = count_loci(terms.several), terms.parent[node]
    if parent < 0:
        return
    for locus in range(loci):
        if not terms.weak:
            work.step[node, locus] += work.step[parent, locus]
        elif terms.counts[node, locus] > 0:
            slope = level_slope(terms, point[node, locus], point[parent, loci] - point[node, loci])
            work.step[node, locus] += slope * (work.step[parent, loci] - work.step[node, loci])


@bare_kernel
def _review_bounds(terms: Terms, work: Factors, point: Floats, release: bool) -> tuple[bool, float]:
    """Follow the full step. Hold ages that it takes out from a bound; with `release`, free those that pull inward.

    Gives whether any changed, and the share of the step at which the first new bound is met.
    """
    loci = count_loci(terms.several)
    changed, reach = False, math.inf
    for rank in range(terms.parent.size):
        node = _downward(terms, rank)
        age, lower, upper = point[node, loci], terms.lower[node], terms.upper[node]
        move = response(work, node, terms.parent[node], loci, loci + 1, 1.0) if lower < upper else 0.0
        room = upper - age if move > 0 else lower - age
        work.step[node, loci] = 0.0 if work.held[node] else move
        if terms.hub[node]:
            work.step[node, loci] = work.step[terms.parent[node], loci]
        if move != 0 and work.held[node]:
            # The root may be held away from any bound, only to pin the scale.
            if release and room != 0 and not lower < age < upper:
                work.held[node], changed = False, True
        elif move != 0 and room == 0:
            work.held[node], changed = True, True
        elif move != 0 and (move > 0 or lower > terms.floor[node]):
            reach = min(reach, room / move)
        _solve_levels(terms, work, node, 1.0)
        _step_levels(terms, work, point, node)
    return changed, reach


@inline_kernel
def _within_bounds(terms: Terms, node: int, old: float, age: float) -> float:
    """An age that comes within rounding of a bound is put on it."""
    lower, upper, floor = terms.lower[node], terms.upper[node], terms.floor[node]
    if age > old:
        return upper if age > upper * (1 - HAIR) else age
    if node >= terms.root:
        age = max(age, floor + KEPT * (old - floor))
    return lower if age < lower * (1 + HAIR) and (lower > floor or node < terms.root) else age


@inline_kernel
def _limited(log_step: float) -> float:
    return min(max(log_step, math.log(KEPT)), -math.log(KEPT))


@bare_kernel
def _advance(terms: Terms, work: Factors, point: Floats, out: Floats, length: float, ages_move: bool) -> float:
    """The pass down, which takes `length` of the step as far as is safe. Gives the greatest relative change.

    Where a node is cut short, those below it respond to what it really did.
    """
    loci = count_loci(terms.several)
    size = 0.0
    for rank in range(terms.parent.size):
        node = _downward(terms, rank)
        parent, old = terms.parent[node], point[node, loci]
        before = point[parent, loci] - old if parent >= 0 else old - terms.floor[node]
        age = out[parent, loci] if terms.hub[node] else old
        if ages_move and terms.lower[node] < terms.upper[node]:
            if not work.held[node]:
                age += response(work, node, parent, loci, loci + 1, length)
            age = min(age, out[parent, loci] - KEPT * before if parent >= 0 else old + before / KEPT)
            age = _within_bounds(terms, node, old, age)
        out[node, loci], work.step[node, loci] = age, age - old
        after = out[parent, loci] - age if parent >= 0 else age - terms.floor[node]
        if before > 0:
            size = max(size, abs(after - before) / before)
        _solve_levels(terms, work, node, length)
        if not terms.weak:
            _step_levels(terms, work, point, node)
        for locus in range(loci):
            level, count = point[node, locus], terms.counts[node, locus]
            if terms.weak and count > 0:
                change = work.step[node, locus] / (1.0 if terms.logarithmic else level)
                residual = out[node, loci + 1 + locus] = point[node, loci + 1 + locus] + _limited(change)
                new = math.log(count / after) + residual if terms.logarithmic else count / after * math.exp(residual)
            elif terms.logarithmic:
                new = level + _limited(work.step[node, locus])
            else:
                new = max(level + work.step[node, locus], KEPT * level)
            out[node, locus], work.step[node, locus] = new, new - level
            size = max(size, abs(new - level) / (1.0 if terms.logarithmic else level))
    return size


@bare_kernel
def _settle_rates(terms: Terms, work: Factors, point: Floats, value: float) -> float:
    """The best rates for the ages. At low smoothing this is what lets steps follow the curved valley."""
    ages_move = terms.root < 0  # False, but not as a literal, for which numba would compile the callees again
    for _ in range(40):
        decrement = eliminate(terms, work, point, 0.0, ages_move)
        if math.isnan(decrement):
            decrement = eliminate(terms, work, point, 1.0, ages_move)
        length = 1.0
        while True:
            size = _advance(terms, work, point, work.trial, length, ages_move)
            new = evaluate(terms, work.trial)
            if new <= value * (1 + ROUNDING):
                break
            length /= 2
            if length < 1e-6 or size < 1e-9:
                return value
        _copy(work.trial, point)
        value = new
        if size < 1e-3:
            break
    return value


@inline_kernel
def _hold_on_bounds(terms: Terms, work: Factors, point: Floats) -> bool:
    """Gives whether any age has a bound that it may meet or leave."""
    loci, bounded = count_loci(terms.several), False
    for node in range(terms.parent.size):
        lower, upper = terms.lower[node], terms.upper[node]
        work.held[node] = point[node, loci] == lower or point[node, loci] == upper
        bounded |= lower < upper and (upper < math.inf or lower > terms.floor[node] or node < terms.root)
    return bounded


@inline_kernel
def _pin_scale(terms: Terms, work: Factors, point: Floats) -> None:
    """Where stretching the tree changes nothing and no bound stops it, the equations need one age held."""
    for node in range(terms.parent.size):
        if work.held[node] and point[node, count_loci(terms.several)] > 0:
            return
    work.held[terms.root] = True


@bare_kernel
def _plan(terms: Terms, work: Factors, point: Floats, hint: float) -> tuple[float, float, float]:
    """Choose the ages to hold and the least damping that will do. Gives the decrement, the damping and the reach."""
    bounded = _hold_on_bounds(terms, work, point)
    ages_move = terms.root >= 0
    damping, release, reach = 0.0, ages_move, math.inf
    while True:
        if terms.scale_free:
            _pin_scale(terms, work, point)
        decrement = eliminate(terms, work, point, damping, ages_move)
        if math.isnan(decrement):
            if damping > 1e6:
                return decrement, damping, reach
            if damping < 1:
                damping = min(max(4 * damping, hint / 4, 4.0**-4), 1.0)
            else:
                damping = 1 + max(100 * (damping - 1), 1e-8)
            continue
        changed = False
        if bounded:
            changed, reach = _review_bounds(terms, work, point, release)
        if not changed:
            return decrement, damping, reach
        release = not ages_move


@bare_kernel
def minimise(
    terms: Terms, work: Factors, inner: Factors, point: Floats, tolerance: float, oldest: float, warm: bool
) -> int:
    """Move `point` to a minimum, and say how that went.

    CONVERGED is a proof of a local minimum: the exact Hessian is positive definite on the free unknowns, every held
    age presses on its bound, and the last step changed no duration or rate by `tolerance` of itself.
    """
    loci, ages_move = count_loci(terms.several), terms.root >= 0
    value, damping = evaluate(terms, point), 0.0
    if not warm:
        value = _settle_rates(terms, inner, point, value)
    idle = 0
    for _ in range(MOST_ITERATIONS):
        decrement, damping, reach = _plan(terms, work, point, damping)
        if math.isnan(decrement):
            return STALLED
        length = 1.0
        size = _advance(terms, work, point, work.trial, length, ages_move)
        if size < tolerance and damping == 0 and reach >= 1:
            _copy(work.trial, point)
            return CONVERGED
        while True:
            new, promised = evaluate(terms, work.trial), decrement * length * (1 - length / 2)
            if value - new > 0.9 * promised and damping == 0:
                break
            new = _settle_rates(terms, inner, work.trial, new)
            if value - new >= 1e-4 * promised - ROUNDING * value:
                break
            # Land on a bound rather than creep up to it.
            length = reach if length / 3 < reach < length else length / 3
            if length < 1e-12:
                return STALLED
            _advance(terms, work, point, work.trial, length, ages_move)
        idle = idle + 1 if value - new <= ROUNDING * value else 0
        _copy(work.trial, point)
        value = new
        if point[terms.root, loci] > oldest:
            return RAN_AWAY
        if idle > 20:
            break
    return STALLED
