"""From a table to C that a controller can run: train, compress, export, compile and call.

The table is made up: the flow through a valve, with a bypass that opens at high pressure. Needs a C compiler, `cc`.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np

import polyverify
from polyverify.digits import above

BYPASS = "pressure >= 4 + opening"

CALLER = r"""#include <stdio.h>

#include "valve.h"

int main(void)
{
    /* Ordinary, with the bypass open, on the bypass's boundary, and outside the box. */
    const float inputs[4][VALVE_INPUTS] = {{0.5f, 2.0f}, {0.5f, 5.0f}, {0.5f, 4.5f}, {0.5f, 9.0f}};
    for (int i = 0; i < 4; i++) {
        float flow[VALVE_OUTPUTS];
        const int status = valve(inputs[i], flow);
        printf("opening %g, pressure %g: flow %.3f, status %d\n", inputs[i][0], inputs[i][1], flow[0], status);
    }
    return 0;
}
"""


def table() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    opening, pressure = (np.append(rng.uniform(*side, 998), side) for side in ((0.1, 1.0), (1.0, 6.0)))
    flow = 30 ** (opening - 1) * 12 * np.sqrt(pressure) + 5 * (pressure >= 4 + opening)
    return {"opening": opening, "pressure": pressure, "flow": flow}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the export and the programs go")
    folder = parser.parse_args().folder.resolve()

    trained = polyverify.train(table(), "flow", region=BYPASS, variant="additive", kappa=np.inf, test_share=0)
    small = polyverify.compress(trained.model, "0.5%")
    result = polyverify.export(small, "c", name="valve")
    result.save(folder / "export", overwrite=True)
    print(
        f"compressed from {small.numbers_before} to {small.numbers_after} numbers, within {above(small.bound)}"
    )
    print(f"proved: the C code is within {above(result.bound)} of the trained model, rounding included")
    print(f"the checker has {polyverify.check(folder / 'export').verdict} it", flush=True)

    (folder / "caller.c").write_text(CALLER)
    for source, program in (("export/valve_selftest.c", "selftest"), ("caller.c", "caller")):
        flags = "-std=c99", "-O2", "-ffp-contract=off", "-Iexport"
        subprocess.run(["cc", *flags, "export/valve.c", source, "-lm", "-o", program], cwd=folder, check=True)
        subprocess.run([folder / program], check=True)


if __name__ == "__main__":
    main()
