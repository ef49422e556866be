"""Polak-Ribière conjugate gradients for both references, which bring their own vector sums.

The line search follows algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Point(NamedTuple):
    step: float
    loss: float
    slope: float
    gradient: Any


def _cubic(a: Point, b: Point) -> float | None:
    d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
    try:
        d2 = math.copysign(math.sqrt(d1 * d1 - a.slope * b.slope), b.step - a.step)
        step = b.step - (b.step - a.step) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except ValueError, ZeroDivisionError:
        return None
    return step if math.isfinite(step) else None


def _search(at: Callable[[float], Point], start: Point, step: float) -> Point:
    low, high = start, None
    for _ in range(20):
        new, old = at(step), low
        if not new.loss <= start.loss + 0.01 * step * start.slope or new.loss >= low.loss:
            high = new
        elif abs(new.slope) <= 0.5 * abs(start.slope):
            return new
        else:
            low, high = new, old if new.slope * (new.step - old.step) > 0 else high
        if high is None:
            ahead = _cubic(old, new) or 0.0
            step = min(3 * step, max(1.1 * step, ahead)) if ahead > step else 3 * step
        else:
            width, inside = high.step - low.step, _cubic(low, high)
            fraction = 0.5 if inside is None else min(0.9, max(0.1, (inside - low.step) / width))
            step = low.step + fraction * width
            if step in (low.step, high.step):
                break
    return low


def minimise(
    function: Callable[[Any], Any],
    theta: Any,
    iterations: int,
    dot: Callable[[Any, Any], float],
    plus_scaled: Callable[[Any, float, Any], Any],
    done: Callable[[int], object],
) -> tuple[Any, list[float]]:
    loss, gradient, *_ = function(theta)
    direction, slope = plus_scaled(gradient, -2, gradient), -dot(gradient, gradient)
    step, losses = 1 / (1 - slope), [loss]

    def at(size: float) -> Point:
        value, slopes, *_ = function(plus_scaled(theta, size, direction))
        return Point(size, value, dot(slopes, direction), slopes)

    for iteration in range(iterations):
        found = _search(at, Point(0.0, losses[-1], slope, gradient), step)
        length = dot(found.gradient, found.gradient)
        if not found.step:
            break
        theta = plus_scaled(theta, found.step, direction)
        losses.append(found.loss)
        if not length:
            break
        beta = (length - dot(found.gradient, gradient)) / dot(gradient, gradient)
        gradient, downhill = found.gradient, plus_scaled(found.gradient, -2, found.gradient)
        direction, old_slope = plus_scaled(downhill, beta, direction), slope
        slope = dot(gradient, direction)
        if slope >= 0:
            direction, slope = downhill, -length
        step = found.step * min(100, old_slope / slope)
        done(iteration)
    return theta, losses
