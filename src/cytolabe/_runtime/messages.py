"""The package's logger, and wording that messages share."""

import builtins
import logging
import sys
from collections.abc import Iterable


def in_notebook() -> bool:
    """Whether this is IPython or Jupyter, where someone watches output that goes to no terminal."""
    return hasattr(builtins, "__IPYTHON__")


def preview(names: Iterable[object]) -> str:
    """The first few names, for a message."""
    names = list(names)
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(repr(str(name)) for name in names[:5]) + more


class _UntilConfigured(logging.Handler):
    """Prints messages for as long as the user has no handler that would."""

    def emit(self, record: logging.LogRecord) -> None:
        if len(logger.handlers) > 1 or (logger.propagate and logging.root.handlers):
            return
        is_warning = record.levelno >= logging.WARNING
        prefix = f"{record.levelname}: " if is_warning else ""
        # A notebook paints stderr red, and a script's stdout may be its result.
        stream = sys.stdout if in_notebook() and not is_warning else sys.stderr
        try:
            print(prefix + self.format(record), file=stream, flush=True)
        except (OSError, ValueError):  # a closed stream must not end the work
            self.handleError(record)


logger = logging.getLogger("cytolabe")
logger.addHandler(_UntilConfigured())
logger.setLevel(logger.level or logging.INFO)
