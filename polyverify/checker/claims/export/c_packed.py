"""Float C with loops that read the stream of `packing`, and perform the program's operations in its order."""

from collections.abc import Iterator
from functools import reduce
from operator import and_, or_

from polyverify.checker.claims.export.c_frame import LoopC
from polyverify.checker.claims.export.c_text import array, literal
from polyverify.checker.claims.export.packing import SPLINE, PackedSum, Stream
from polyverify.checker.claims.export.program import Code
from polyverify.checker.claims.export.splines import SplineTable

_READER = """
/* The next bit and the next float, and the grid of the latest spline. */
struct {name}_reader {{ unsigned long at; const {type} *floats; {type} origin, spacing; }};

/* Numbers that are whole multiples of a power of two, in `width` bits each. With a width of 0 they are floats. */
struct {name}_block {{ unsigned long at; const {type} *floats; long width; {type} step; }};

static inline long {name}_bits(unsigned long at, long width)
{{
    const uint8_t *b = {name}_bytes + at / 8;
    const uint32_t word = b[0] | (uint32_t)b[1] << 8 | (uint32_t)b[2] << 16 | (uint32_t)b[3] << 24;
    return (long)(word >> at % 8 & (((uint32_t)1 << width) - 1));
}}

static inline long {name}_take(struct {name}_reader *in, long width)
{{
    const long value = {name}_bits(in->at, width);
    in->at += (unsigned long)width;
    return value;
}}

static inline void {name}_open(struct {name}_reader *in, struct {name}_block *block, long count)
{{
    static const {type} least_steps[2] = {{0x1p-46, 0x1p-15}};
    const long head = {name}_take(in, 11);
    block->width = head & 31;
    block->step = ({type})(1L << (head >> 5 & 31)) * least_steps[head >> 10];
    block->at = in->at;
    block->floats = in->floats;
    in->at += (unsigned long)(count * block->width);
    in->floats += {has_floats} && !block->width ? count : 0;
}}

/* Neither the conversion nor the product rounds. */
static inline {type} {name}_number(const struct {name}_block *block, long i)
{{
    const long width = block->width;
    if ({has_floats} && !width)
        return block->floats[i];
    return ({type})({name}_bits(block->at + (unsigned long)(i * width), width) - (1L << (width - 1))) * block->step;
}}
"""

_POLYNOMIALS = """
/* The breaks, perhaps the centres and the scales, and then each edge's target and its powers piece by piece. */
static void {name}_polynomials(struct {name}_reader *in, long form, long degree, long edges, {type} x, {type} *sums)
{{
    form = (form & {some}) | {all}; /* no change, but the compiler can leave out what no table needs */
    const long skipped = form >> 1 & 1, powers = degree + 1 - skipped;
    struct {name}_block block;
    long pieces = 1, piece = 0;
    if (form & 16) {{
        pieces = {name}_take(in, {pieces});
        {name}_open(in, &block, pieces - 1);
        for (long left = pieces; left > 1; left -= left / 2)
            piece += {name}_number(&block, piece + left / 2 - 1) <= x ? left / 2 : 0;
    }}
    if (form & 4) {{
        {name}_open(in, &block, pieces);
        x -= {name}_number(&block, piece);
    }}
    if (form & 8) {{
        {name}_open(in, &block, pieces);
        x *= {name}_number(&block, piece);
    }}
    for (; edges > 0; edges--) {{
        const long target = {name}_take(in, {target});
        {name}_open(in, &block, pieces * powers);
        {type} value = {name}_number(&block, piece * powers + powers - 1);
        for (long k = powers - 2; k >= 0; k--)
            value = {name}_number(&block, piece * powers + k) + x * value;
        sums[target] += skipped ? x * value : value;
    }}
}}
"""

_SPLINES = """
static inline {type} {name}_knot({type} origin, {type} spacing, long even, const struct {name}_block *positions, long i)
{{
    return origin + (even ? ({type})i : {name}_number(positions, i)) * spacing;
}}

/* Perhaps a new grid, the knots' positions on it unless they are even, and each edge's target and coefficients. */
static void {name}_splines(struct {name}_reader *in, long form, long degree, long edges, {type} x, {type} *sums)
{{
    form = (form & {some}) | {all}; /* no change, but the compiler can leave out what no table needs */
    const long pieces = {name}_take(in, {pieces}), clamped = form & 4, even = form & 8;
    const long skipped = clamped ? form >> 1 & 1 : degree, size = clamped ? pieces + degree - skipped : pieces - degree;
    struct {name}_block block = {{in->at, in->floats, 1, 1}};
    if (form & 16) {{
        {name}_open(in, &block, 2);
        in->origin = {name}_number(&block, 0);
        in->spacing = {name}_number(&block, 1);
    }}
    if (!even)
        {name}_open(in, &block, pieces + 1);
    const {type} origin = in->origin, spacing = even ? in->spacing / ({type})pieces : in->spacing;
    {type} window[2 * {highest}], weights[{highest} + 1];
    long piece = 0, active = 0; /* how many splines are not 0 at x */
    if (clamped || (x >= {name}_knot(origin, spacing, even, &block, 0)
                    && x < {name}_knot(origin, spacing, even, &block, pieces))) {{
        for (long left = pieces; left > 1; left -= left / 2)
            piece += {name}_knot(origin, spacing, even, &block, piece + left / 2) <= x ? left / 2 : 0;
        for (long r = 0, i = piece + 1 - degree; r < 2 * degree; r++, i++)
            window[r] = {name}_knot(origin, spacing, even, &block, i < 0 ? 0 : i < pieces ? i : pieces);
        weights[0] = 1;
        for (active = 1; active <= degree; active++) {{
            {type} rising = 0;
            for (long r = 0; r < active; r++) {{
                const {type} lo = window[degree - active + r], hi = window[degree + r];
                const {type} share = weights[r] / (hi - lo);
                weights[r] = rising + (hi - x) * share;
                rising = (x - lo) * share;
            }}
            weights[active] = rising;
        }}
    }}
    piece -= skipped; /* now the first active spline's place among the stored ones */
    active = active < size - piece ? active : size - piece;
    for (; edges > 0; edges--) {{
        const long target = {name}_take(in, {target});
        {name}_open(in, &block, size);
        {type} value = 0;
        for (long r = piece < 0 ? -piece : 0; r < active; r++)
            value += weights[r] * {name}_number(&block, piece + r);
        sums[target] += value;
    }}
}}
"""

_SUM = """
/* The sum that starts at the bit `at`: its biases, and then its tables. */
static void {name}_sum(unsigned long at, const {type} *sources, {type} *sums)
{{
    struct {name}_reader in = {{at, {name}_floats, 0, 1}};
    struct {name}_block biases;
    in.floats += {name}_take(&in, {start});
    const long nodes = {name}_take(&in, {nodes});
    long tables = {name}_take(&in, {tables});
    {name}_open(&in, &biases, nodes);
    for (long j = 0; j < nodes; j++) /* volatile, lest this become a memcpy */
        ((volatile {type} *)sums)[j] = {name}_number(&biases, j);
    for (; tables > 0; tables--) {{
        const {type} x = sources[{name}_take(&in, {source})];
        const long edges = {name}_take(&in, {edges});
        const long form = {name}_take(&in, 5);
        const long degree = {name}_take(&in, {degree});
        {add}
    }}
}}
"""


def _form_bits(forms: set[int]) -> dict[str, int]:
    """The bits that `some` of these forms have, and those that `all` have."""
    return {"some": reduce(or_, forms), "all": reduce(and_, forms)}


class PackedC(LoopC):
    """Prints a program as a stream of bits, the loops that read it, and one call for each sum.

    A sum numbers its sources from the first slot that it reads, so sums that do the same to different values
    are equal in the stream.
    """

    def __init__(self, code: Code, name: str) -> None:
        super().__init__(code, name)
        self._first_sources = {}
        packed = []
        for place, layer in self.sums.items():
            slots = {table.source: self.slot_of[table.source] for table in layer.tables}
            first = self._first_sources[place] = min(slots.values(), default=0)
            packed.append(PackedSum(layer, {source: slot - first for source, slot in slots.items()}))
        self._forms = {form for one in packed for form in one.forms}
        self._stream = Stream(packed)
        self._starts = dict(zip(self.sums, self._stream.starts, strict=True))

    def definitions(self) -> str:
        if not self.sums:
            return ""
        name = self.name
        floats = [literal(x, self.single) for x in self._stream.floats or [0.0]]  # C has no empty array
        text = "\n#include <stdint.h>\n\n" + array(self.type, f"{name}_floats", floats, 6)
        text += "\n" + array("uint8_t", f"{name}_bytes", list(map(str, self._stream.data)), 24)
        words = {
            "name": name,
            "type": self.type,
            "has_floats": int(bool(self._stream.floats)),
            **self._stream.widths,
        }
        text += _READER.format(**words)
        calls = []
        if splines := {form for form in self._forms if form & SPLINE}:
            highest = max(table.degree for table in self.code.tables if isinstance(table, SplineTable))
            text += _SPLINES.format(**words, **_form_bits(splines), highest=highest)
            calls.append(f"{name}_splines")
        if (polynomials := self._forms - splines) or not splines:
            text += _POLYNOMIALS.format(**words, **_form_bits(polynomials or {0}))
            calls.append(f"{name}_polynomials")
        calls = [f"{function}(&in, form, degree, edges, x, sums)" for function in calls]
        add = f"form & 1 ? {' : '.join(calls)};" if len(calls) == 2 else f"{calls[0]};"
        return text + _SUM.format(**words, add=add)

    def body(self) -> Iterator[str]:
        yield from self.clamping("v", f"{self.type} v[{self.slots}];")
        for place, step in enumerate(self.code.steps):
            if step.operation == "sum":
                sources, sums = self._first_sources[place], self.slot_of[place]
                yield f"{self.name}_sum({self._starts[place]}, v + {sources}, v + {sums});"
            elif step.operation not in ("input", "row"):
                yield from self.held_scalar(place, step)
        yield from self.ending()
