"""Small pieces of a report's sentences."""

from collections.abc import Sequence
from decimal import Decimal

from polyverify.digits import above, below

_MOST_COORDINATES = 8
_GLUE = "\N{NO-BREAK SPACE}"


def printable(text: str) -> str:
    """Control characters in a user's names must not hide or reorder what the reviewer reads."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() or c == _GLUE else ascii(c)[1:-1] for c in text)
    )


def shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def exact(value: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value)).removesuffix(".0")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def located(point: Sequence[float], names: Sequence[str]) -> str:
    pairs = zip(names[:_MOST_COORDINATES], point, strict=False)
    rest = len(point) - _MOST_COORDINATES
    shown = ", ".join(f"{shortened(name)}{_GLUE}={_GLUE}{value:.9g}" for name, value in pairs)
    return shown + (f" and {rest:,} more in certificate.json" if rest > 0 else "")


def eps_text(eps: float) -> str:
    """In full, unless it has the many digits of a computed value."""
    return f"{eps:.7g}" if len(exact(eps)) > 14 else exact(eps)


def at_most(bound: float, eps: float) -> str:
    """Rounded up, with digits enough that a bound which meets `eps` is seen to."""
    texts = [above(bound, digits) for digits in range(5, 10)]
    return next((text for text in texts if Decimal(text) <= Decimal(eps_text(eps))), texts[0])


def at_least(value: float, eps: float) -> str:
    """Rounded down, with digits enough that a value which exceeds `eps` is seen to."""
    texts = [below(value, digits) for digits in range(5, 18)]
    return next((text for text in texts if value > eps and Decimal(text) > Decimal(eps_text(eps))), texts[0])
