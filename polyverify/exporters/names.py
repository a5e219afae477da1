"""Names that an exported function can have."""

from polyverify.checker.claims.export.claim import CALLED, NAME
from polyverify.errors import InputError

_KEYWORDS = """
    alignas alignof and asm auto bool break case catch char class const constexpr continue default delete do
    double else enum explicit export extern false float for friend goto if inline int long main namespace
    new not nullptr operator or private protected public register restrict return short signed sizeof static
    static_assert struct switch template this thread_local throw true try typedef typeof union unsigned
    using virtual void volatile while xor
"""
_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim
    floor fma fmax fmin fmod frexp gamma hypot ilogb j0 j1 jn ldexp lgamma llrint llround log log10 log1p
    log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round scalbln
    scalbn sin sinh sqrt tan tanh tgamma trunc y0 y1 yn
"""
_LIBRARY = """
    abort abs calloc clock div exit fclose fopen fprintf fread free fwrite getc getchar gets isfinite isinf
    isnan linux malloc math memcmp printf putc putchar puts rand read realloc remove
    rename rewind scanf signal signbit snprintf sprintf stderr stdin stdio stdout system time unix write EOF
    FILE INFINITY NAN NULL
"""
# With the export's folder on the include path, NAME.h would hide the system's header.
_HEADERS = "assert complex ctype errno features fenv limits locale stdarg stdbool stddef stdint stdlib string"
_TYPES = "int16_t int32_t uint8_t uint16_t uint32_t"
_SELFTEST = "failures good i vector y error"  # its variables would hide the function
_TAKEN = {
    *CALLED,
    *f"{_KEYWORDS} {_LIBRARY} {_HEADERS} {_TYPES} {_SELFTEST}".split(),
    *(word + end for word in _MATH.split() for end in ("", "f", "l")),
}


def require_name(name: str) -> None:
    """Refuse a name that is no C identifier, or that C, C++, their libraries or the self-test already use."""
    if not NAME.fullmatch(name):
        raise InputError(
            f"The name {name[:40]!r} is no C identifier; use up to 31 letters, digits or _, a letter first."
        )
    if name in _TAKEN:
        raise InputError(f"The name {name} has another meaning in C; choose another, such as {name}_model.")
