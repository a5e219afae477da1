"""The two ways in which C stores the edges of an integer program, each with the loop that reads them."""

from dataclasses import dataclass

import numpy as np

from polyverify.checker.claims.export.c_text import array, struct_table
from polyverify.checker.claims.export.integer.program import ACTIVE, WORD_BITS, IntegerProgram
from polyverify.checker.network.strict_json import require

_COLUMNS_START = """\
    const struct {name}_edge *edge = {name}_edges;
    const struct {name}_fan *volatile next = {name}_fans;
    const uint16_t *words = {name}_words;
"""

_COLUMNS_LOOP = """\
        const struct {name}_edge *const end = edge + fan->edges;
        const volatile uint32_t length = fan->length;
        const volatile uint32_t piece = position >> 16;
        words += piece;
        do {{
            const uint32_t mask = edge->mask;
            uint32_t sum = weights[0] * (words[0] & mask);
            sum += weights[1] * (words[1] & mask);
            sum += weights[2] * (words[2] & mask);
            sum += weights[3] * (words[3] & mask);
            sum >>= edge->shift;
            nodes[edge->target] += sum;
            if ((uint32_t)(mask << 31))
                words += length;
        }} while (++edge != end);
        words -= piece;
"""

_STREAM_START = """\
    const uint8_t *edge = {name}_edges;
    const struct {name}_fan *volatile next = {name}_fans;
    uint32_t row = 0; /* the first bit of the next edge's coefficients */
"""

_STREAM_LOOP = """\
        for (uint32_t j = 0; j < fan->edges; j++, edge++) {{
            if (*edge == 0)
                continue;
            const uint32_t width = (*edge & 15u) + 1, mask = ((uint32_t)1 << width) - 1;
            uint32_t bit = row + (position >> 16) * width, sum = 0;
            for (uint32_t k = 0; k < 4; k++, bit += width) {{
                const uint16_t *const pair = {name}_words + (bit >> 4);
                sum += weights[k] * ((((uint32_t)pair[1] << 16 | pair[0]) >> (bit & 15)) & mask);
            }}
            nodes[fan->target + j] += sum >> ((*edge >> 4) - 1);
            row += fan->length * width;
        }}
"""


@dataclass(frozen=True)
class Layout:
    """The `edges` table with its bytes, the coefficients' `words`, and the members that each fan needs for them.

    The C text has a `remark` for the file's head, the declarations at the `start`, and the `loop` for one fan.
    """

    edges: tuple[str, int]
    words: list[int]
    fan_members: list[dict[str, int]]
    remark: str
    start: str
    loop: str


def column_layout(program: IntegerProgram, name: str) -> Layout:
    """Rows share the bits of columns of words, and each edge has a mask, a target and a shift."""
    edges = []
    words: list[int] = []
    column = np.zeros(0, dtype=np.int64)  # the one that is being filled
    farthest = 0  # of the places in `words` that a pointer takes
    for fan in program.fans:
        spline = fan.spline
        parts = fan.fields, spline.widths, fan.lowest_bits, spline.targets.tolist(), fan.shifts
        for field, width, lowest_bit, target, shift in zip(*parts, strict=True):
            mask = ((1 << width) - 1) << lowest_bit
            edges.append({"mask": mask, "target": target - program.inputs, "shift": shift})
            field[: len(column)] |= column
            column = field
            if not lowest_bit:
                words += column.tolist()
                column = column[:0]
        # A fan's pointer ends as far past its last whole column as its piece. C requires the array to reach there.
        farthest = max(farthest, len(words) + spline.length - ACTIVE)
    return Layout(
        struct_table(f"{name}_edge", edges) if edges else ("", 0),
        words + [0] * (farthest - len(words)),
        [{"edges": len(fan.shifts)} for fan in program.fans],
        "Coefficients lie in columns of 16-bit words. An edge owns the bits of its mask; the lowest end a column.",
        _COLUMNS_START.format(name=name),
        _COLUMNS_LOOP.format(name=name),
    )


def stream_layout(program: IntegerProgram, name: str) -> Layout:
    """Rows follow each other bit by bit. A fan has a byte for each node from its first target to its last."""
    codes, fan_members = [], []
    bits = [np.zeros(0, dtype=np.uint8)]
    for fan in program.fans:
        targets, widths = fan.spline.targets, np.array(fan.spline.widths)
        require(np.diff(targets) > 0, "the targets of a fan in a stream do not ascend")
        own = np.zeros(targets[-1] - targets[0] + 1, dtype=np.int64)
        own[targets - targets[0]] = 16 * (np.array(fan.shifts) + 1) + widths - 1
        codes += own.tolist()
        fan_members.append({"edges": len(own), "target": int(targets[0]) - program.inputs})
        every_bit = fan.fields[:, :, None] >> np.arange(WORD_BITS) & 1
        stored = np.broadcast_to(np.arange(WORD_BITS) < widths[:, None, None], every_bit.shape)
        bits.append(every_bit[stored].astype(np.uint8))
    stream = np.concatenate(bits)
    require(len(stream) < 1 << 31, "a stream has too many bits")
    # The code reads two words at a time, so a whole word follows the one that has the last bit.
    stream = np.pad(stream, (0, -len(stream) % WORD_BITS + WORD_BITS))
    return Layout(
        (array("uint8_t", f"{name}_edges", list(map(str, codes)), 24), len(codes)),
        np.packbits(stream, bitorder="little").view("<u2").tolist(),
        fan_members,
        "Coefficients form one stream of bits. An edge's byte is 16 * (shift + 1) + width - 1, or 0 for no edge.",
        _STREAM_START.format(name=name),
        _STREAM_LOOP.format(name=name),
    )
