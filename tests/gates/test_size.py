"""Regions with many constraints."""

import tracemalloc

import numpy as np
import pytest

from polyverify import audit


def polygon(sides):
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False) + 0.01
    return " and ".join(f"{np.cos(a):.6f}*x + {np.sin(a):.6f}*y <= 0.8" for a in angles)


def peak_memory(sides):
    tracemalloc.start()
    try:
        audit(polygon(sides), "-1:1", timeout=1e-3)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_memory_grows_no_faster_than_the_constraints():
    audit(polygon(4), "-1:1", timeout=1e-3)
    assert peak_memory(400) <= 4.5 * peak_memory(100)


@pytest.mark.slow
def test_two_hundred_half_planes_are_proved():
    result = audit(polygon(200), "-1:1", kappa=np.inf, timeout=120)
    area = 200 * 0.64 * np.tan(np.pi / 200)
    assert result.verdict == "proved"
    assert 0.95 * area <= result.volume.lower <= area <= result.volume.upper <= 1.05 * area
