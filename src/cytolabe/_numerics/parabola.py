"""An optimum between evenly spaced trials."""


def vertex(before: float, best: float, after: float) -> float:
    """How many steps after `best` the parabola through the three turns; 0 if they are all equal."""
    curvature = before + after - 2 * best
    return (before - after) / (2 * curvature) if curvature else 0.0
