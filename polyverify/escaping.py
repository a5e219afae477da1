"""Showing text that comes from users' files."""

NO_BREAK = "\N{NO-BREAK SPACE}"


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot add a line, steer a terminal or reorder what is read."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == NO_BREAK else ascii(c)[1:-1] for c in text)
