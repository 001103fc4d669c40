"""The period and the decay of revivals, read from a fidelity curve."""

from dataclasses import dataclass

import numpy as np

_COLLAPSE = 0.5  # the fidelity must first fall below this share of a peak, or the peak is only a ripple
_FAINTEST = 0.01  # lower peaks are not called revivals
_RIVAL = 0.5  # the first revival is the earliest peak that reaches this share of the highest
_DRIFT = 0.25  # the share of a period by which a later revival may miss its time
_PERFECT = 1e-3  # revivals that lose less than this over the whole curve do not decay, as far as a grid can tell


@dataclass(frozen=True)
class Revival:
    """The first revival's time and fidelity, and tau in the fit F_k = exp(-t_k / tau) to the revivals that follow.

    `decay_time` is infinite where they do not decay.
    """

    period: float
    height: float
    decay_time: float


def first_revival(times: np.ndarray, fidelity: np.ndarray) -> Revival | None:
    """The revival of a curve that starts from 1 at t = 0, or None if it has none.

    This describes the curve, and is no test: a small system recurs by chance. Peaks are interpolated between
    the times, of which there should be twenty or more in a period.

    >>> times = np.linspace(0, 20, 801)
    >>> revival = first_revival(times, np.cos(times) ** 8 * np.exp(-times / 10))
    >>> round(revival.period, 1), round(revival.height, 2), round(revival.decay_time)
    (3.1, 0.73, 10)
    """
    times, firsts = np.unique(times, return_index=True)
    forward = times >= 0
    peak_times, heights = _peaks(times[forward], np.asarray(fidelity)[firsts][forward])
    if not len(heights):
        return None
    chain = [int(np.argmax(heights >= _RIVAL * heights.max()))]
    period = peak_times[chain[0]]
    while True:
        on_time = np.flatnonzero(np.abs(peak_times - peak_times[chain[-1]] - period) < _DRIFT * period)
        if not len(on_time):
            break
        chain.append(on_time[heights[on_time].argmax()])
    # Least squares through F(0) = 1.
    rate = -(peak_times[chain] @ np.log(heights[chain])) / (peak_times[chain] @ peak_times[chain])
    decay_time = 1 / rate if rate * peak_times[chain[-1]] > _PERFECT else np.inf
    return Revival(float(period), float(heights[chain[0]]), float(decay_time))


def _peaks(times: np.ndarray, fidelity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maxima that follow a collapse. Each is the top of a Gaussian through three points."""
    middle = fidelity[1:-1]
    is_maximum = (middle > fidelity[:-2]) & (middle >= fidelity[2:])
    follows_collapse = np.minimum.accumulate(fidelity)[1:-1] < _COLLAPSE * middle
    tops = 1 + np.flatnonzero(is_maximum & follows_collapse & (middle > _FAINTEST))
    peak_times = times[tops].astype(float)
    heights = fidelity[tops].astype(float)
    for number, top in enumerate(tops):
        around = slice(top - 1, top + 2)
        if fidelity[around].min() > _FAINTEST * fidelity[top]:  # or else the grid is too coarse to interpolate
            parabola = np.polyfit(times[around] - times[top], np.log(fidelity[around]), 2)
            offset = -parabola[1] / (2 * parabola[0])
            peak_times[number] += offset
            heights[number] = min(1, np.exp(np.polyval(parabola, offset)))
    return peak_times, heights
