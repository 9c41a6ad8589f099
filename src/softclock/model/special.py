"""Special functions for compiled kernels, which cannot be cached if they call SciPy's."""

import math

from softclock.jit import kernel


@kernel
def log_normal_cdf(z: float) -> float:
    if z > -30:
        return math.log(math.erfc(-z / math.sqrt(2)) / 2)
    return -z * z / 2 - math.log(-z * math.sqrt(2 * math.pi)) + math.log1p(-1 / (z * z) + 3 / (z * z * z * z))


@kernel
def log_student_cdf(t: float, freedom: float) -> float:
    a, b = freedom / 2, 0.5
    x, complement = freedom / (freedom + t * t), t * t / (freedom + t * t)
    log_front = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log(complement)
    if x < (a + 1) / (a + b + 2):
        log_tail = log_front + math.log(_beta_fraction(a, b, x) / (2 * a))
    else:
        log_tail = math.log((1 - math.exp(log_front) * _beta_fraction(b, a, complement) / b) / 2)
    return log_tail if t < 0 else math.log1p(-math.exp(log_tail))


@kernel
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    value, numerator, denominator = 1.0, 1.0, 0.0
    for term in range(1, 2000):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        coefficient = top * x / ((a + term - 1) * (a + term))
        numerator = 1 + coefficient / numerator
        denominator = 1 / (1 + coefficient * denominator)
        value *= numerator * denominator
        if abs(numerator * denominator - 1) < 1e-14:
            break
    return 1 / value
