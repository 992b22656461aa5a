"""What is read off a frequency response: margins, bandwidth and peak."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fmuloop.results.bode_summary import Margins
from fmuloop.studies.frequency.injection import Array, Point

MAX_DISTORTION = 0.3
HALF_POWER_DB = 10 * np.log10(2)


class ResponseCurve(NamedTuple):
    """NaN stands at the points that cannot be trusted."""

    frequency: Array
    gain: Array
    phase: Array


def is_reliable(point: Point) -> bool:
    return point.has_settled and point.distortion <= MAX_DISTORTION and point.value != 0


def curve_of(points: Sequence[Point], *, is_loop_gain: bool) -> ResponseCurve:
    reliable = np.array([is_reliable(point) for point in points])
    values = np.where(reliable, [point.value for point in points], np.nan)
    phase = np.degrees(np.angle(values))
    phase[reliable] = np.unwrap(phase[reliable], period=360)
    if is_loop_gain and reliable.any() and phase[reliable][0] > 90:
        phase -= 360  # two integrators and a little lag are not a lead
    return ResponseCurve(
        np.array([point.frequency for point in points]), 20 * np.log10(np.abs(values)), phase
    )


def _crossings(curve: ResponseCurve, values: Array, level: float) -> Iterator[tuple[float, float, float]]:
    """The frequency, the gain and the phase wherever `values` pass through `level`."""
    offsets = values - level
    for left in np.flatnonzero((offsets[:-1] * offsets[1:] <= 0) & (offsets[:-1] != offsets[1:])):
        share = offsets[left] / (offsets[left] - offsets[left + 1])
        logarithm, gain, phase = (
            float(each[left] + share * (each[left + 1] - each[left]))
            for each in (np.log(curve.frequency), curve.gain, curve.phase)
        )
        yield float(np.exp(logarithm)), gain, phase


def margins_of(curve: ResponseCurve, *, is_loop_gain: bool) -> Margins:
    found = Margins()
    if np.isnan(curve.gain).all():
        return found
    if not is_loop_gain:
        peak, level = np.nanargmax(curve.gain), curve.gain[~np.isnan(curve.gain)][0] - HALF_POWER_DB
        found.peak_gain, found.peak_frequency = float(curve.gain[peak]), float(curve.frequency[peak])
        found.bandwidth = next((each for each, _, _ in _crossings(curve, curve.gain, level)), None)
        return found
    if at_unity := [(phase % 360 - 180, each) for each, _, phase in _crossings(curve, curve.gain, 0)]:
        found.phase_margin, found.gain_crossover = min(at_unity, key=lambda pair: abs(pair[0]))
        delay = min(margin % 360 / 360 / frequency for margin, frequency in at_unity)
        found.delay_margin = delay if found.phase_margin > 0 else None
    levels = range(int(np.nanmin(curve.phase) // 360) * 360 - 180, int(np.nanmax(curve.phase)) + 1, 360)
    if reversals := [
        (-gain, each) for level in levels for each, gain, _ in _crossings(curve, curve.phase, level)
    ]:
        found.gain_margin, found.phase_crossover = min(reversals, key=lambda pair: abs(pair[0]))
    places = np.arange(len(curve.gain))
    gain, phase = (
        np.interp(np.linspace(0, places[-1], 16 * places[-1] + 1), places, each) for each in curve[1:]
    )
    loop = 10 ** (gain / 20) * np.exp(1j * np.radians(phase))
    found.peak_sensitivity = float(1 / np.nanmin(np.abs(1 + loop)))
    return found
