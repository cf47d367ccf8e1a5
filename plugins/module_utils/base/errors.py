"""The one exception that fronts turn into a message, and words for any other."""

import os


class NodeError(Exception):
    """Something cannot be done on this node. The message gives the cause and the way out."""


def crash(error: Exception) -> str:
    """One line. What nobody foresaw comes with its place in the code."""
    if isinstance(error, (NodeError, OSError)):
        return str(error)
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    where = f" ({os.path.basename(place.tb_frame.f_code.co_filename)}, line {place.tb_lineno})" if place else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}{where}"
