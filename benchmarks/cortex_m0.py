"""Running an exported `model` on an emulated Cortex-M0+. Needs unicorn, gcc-arm-none-eabi and its newlib."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm_const

FLASH, RAM, RAM_BYTES = 0x8000, 0x20000000, 1 << 18
STOP = 0x100  # the return address, at which the emulator halts


@dataclass(frozen=True)
class Measured:
    """`flash_bytes` counts code, data and whatever the linker adds. `instructions` is the mean of a call."""

    flash_bytes: int
    instructions: float
    outputs: np.ndarray


def _flash_image(folder: Path) -> tuple[bytes, int]:
    """The linked bytes, and the address of `model`."""

    def tool(name: str, arguments: str) -> str:
        command = [f"arm-none-eabi-{name}", *arguments.split()]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout

    linking = f"-nostartfiles -Wl,--entry=model,--gc-sections,-Ttext={FLASH:#x}"
    tool("gcc", f"-std=c99 -Os -mcpu=cortex-m0plus -mthumb {linking} model.c -lm -o model.elf")
    tool("objcopy", "--output-target=binary --only-section=.text --only-section=.rodata model.elf model.bin")
    symbols = (line.split() for line in tool("nm", "model.elf").splitlines())
    entry = next(int(words[0], 16) for words in symbols if words[-1] == "model")
    return (folder / "model.bin").read_bytes(), entry


def measure(folder: Path, rows: np.ndarray, outputs: int) -> Measured:
    """Call the `model.c` in a folder on each row, whose type is that of its inputs and outputs."""
    image, entry = _flash_image(folder)
    processor = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_MCLASS | unicorn.UC_MODE_THUMB)
    processor.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0)
    processor.mem_map(0, 1 << 23)
    processor.mem_map(RAM, RAM_BYTES)
    processor.mem_write(FLASH, image)
    executed = 0

    def count(*_: object) -> None:
        nonlocal executed
        executed += 1

    processor.hook_add(unicorn.UC_HOOK_CODE, count)
    results, y = [], RAM + RAM_BYTES // 4
    for row in rows:
        processor.mem_write(RAM, row.tobytes())
        processor.reg_write(arm_const.UC_ARM_REG_R0, RAM)
        processor.reg_write(arm_const.UC_ARM_REG_R1, y)
        processor.reg_write(arm_const.UC_ARM_REG_SP, RAM + RAM_BYTES)
        processor.reg_write(arm_const.UC_ARM_REG_LR, STOP + 1)  # odd addresses mean Thumb code
        processor.emu_start(entry | 1, STOP)
        results.append(np.frombuffer(processor.mem_read(y, outputs * rows.itemsize), rows.dtype))
    return Measured(len(image), executed / len(rows), np.array(results))
