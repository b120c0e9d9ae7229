"""Users' text in plots."""


def literal(text: object) -> str:
    """Escape a name so that matplotlib draws it as typed, not as mathematics."""
    return str(text).replace("$", r"\$")
