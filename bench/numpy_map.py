"""The default taught map's steps in careful NumPy and OpenCV, on every core.

It is spared some of ours: blocks beside glare get no special care, the past is not moved with the tissue, and
neither the taught points nor what each place was shown as are checked. Motion is OpenCV's quickest dense flow.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from .peers import BANDS, CAPTURES, COLUMNS, ROWS, SIDE, THREADS, Strips, constants_of, sensor_matrix

_PEDESTAL = 0.03
_MOSAIC = np.s_[: ROWS * SIDE, : COLUMNS * SIDE]
_OFFSETS = (((SIDE - 1) / 2 - np.arange(SIDE)) / SIDE).astype(np.float32)[:, None]


def _weights(before: np.ndarray, own: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rows, 5, columns) guided weights of the two neighbours, from three blocks' brightness."""
    before, after = ((other / own - 1)[:, None] for other in (before, after))
    first, last = (_OFFSETS**2 / 2 + 0.27 + sign * _OFFSETS / 2 for sign in (-1, 1))
    early, late = before * first, after * last
    mean = early + late
    before, after = mean - before, mean - after
    pull = 0.7 * mean / (0.002 - early * before - late * after)
    return (pull * before + 1) * first, (pull * after + 1) * last


def _blend(
    before: np.ndarray, own: np.ndarray, after: np.ndarray, weights: list[np.ndarray], buffers: np.ndarray
) -> np.ndarray:
    result, spare = buffers[:, : len(own)]
    np.multiply(own, 1 - weights[0] - weights[1], out=result)
    for other, weight in zip((before, after), weights, strict=True):
        result += np.multiply(other, weight, out=spare)
    return result


class NumpyAlignedChain:
    def __init__(self) -> None:
        white, dark = (
            cv2.imread(str(CAPTURES / f"{n}.tif"), -1)[_MOSAIC].astype(np.float32) for n in ("white", "dark")
        )
        self.gain, self.matrix = 1 / np.maximum(white - dark, 1), sensor_matrix()
        self.offset, self.strips = _PEDESTAL - dark * self.gain, Strips(THREADS, 14)
        self.cube = np.empty((ROWS, BANDS, COLUMNS), np.float32)
        self.brightness = np.empty((ROWS, COLUMNS), np.float32)
        self._mosaics = np.empty((THREADS, 2, *white.shape), np.float32)
        self._cells = np.ones((THREADS, 5, ROWS + 2, SIDE, SIDE, COLUMNS), np.float32)

    def strip(self, frame: np.ndarray, rows: slice, thread: int) -> np.ndarray:
        top, bottom, count = max(rows.start - 2, 0), min(rows.stop + 2, ROWS), rows.stop - rows.start
        lines = slice(top * SIDE, bottom * SIDE)
        mosaic, ratio = self._mosaics[thread, :, : (bottom - top) * SIDE]
        raw = frame[_MOSAIC][lines]
        np.copyto(mosaic, raw)
        mosaic *= self.gain[lines]
        mosaic += self.offset[lines]
        cv2.filter2D(mosaic, -1, np.full((SIDE, 1), 1 / SIDE, np.float32), dst=ratio)
        cv2.filter2D(ratio, -1, np.full((1, SIDE), 1 / SIDE, np.float32), dst=ratio)
        near = np.clip(np.arange(rows.start - 1, rows.stop + 1), 0, ROWS - 1) - top
        level = ratio[2::SIDE, 2::SIDE][near]
        np.divide(mosaic, ratio, out=ratio)
        cells, buffers = self._cells[thread, 0, : count + 2], self._cells[thread, 1:]
        blocks = ratio.reshape(-1, SIDE, COLUMNS, SIDE).swapaxes(2, 3)
        cells[0], cells[1:-1], cells[-1] = blocks[near[0]], blocks[near[1] : near[-2] + 1], blocks[near[-1]]
        weights = [one[:, :, None] for one in _weights(level[:-2], level[1:-1], level[2:])]
        down = _blend(cells[:-2], cells[1:-1], cells[2:], weights, buffers[:2])
        level = level[1:-1]
        # The neighbours along a row are the same memory, one value on. Only the first and last column err.
        left, right = (
            self._cells[thread]
            .reshape(-1)[cells[0].size * (ROWS + 2) + step :][: down.size]
            .reshape(down.shape)
            for step in (-1, 1)
        )
        weights = [one[:, None] for one in _weights(np.roll(level, 1, 1), level, np.roll(level, -1, 1))]
        centred = _blend(left, down, right, weights, buffers[2:]).reshape(count, BANDS, COLUMNS)
        centred -= (_PEDESTAL / level)[:, None]
        spectra = np.matmul(self.matrix, centred, out=self.cube[rows])
        rms = np.sqrt(np.einsum("rbc,rbc->rc", spectra, spectra) / BANDS)
        self.brightness[rows] = rms * level
        own = raw[(rows.start - top) * SIDE :][: count * SIDE].reshape(count, SIDE, -1).max(axis=1)
        rms[cv2.dilate(own, np.ones((1, SIDE), np.uint8))[:, 2::SIDE] >= 1023] = (
            np.inf
        )  # No reading: all zero.
        spectra *= (1 / rms)[:, None]
        return spectra

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        self.strips(lambda rows, thread: self.strip(frame, rows, thread))
        return self.cube


class NumpyMap:
    """For a model that was taught all five tissues. Probabilities are (classes, rows, columns)."""

    def __init__(self, model: Path) -> None:
        constants, card = constants_of(model)
        novelty, self.picture = card["rules"]["familiarity"], card["rules"]["taught_picture"]
        self.picture = {name: np.float32(value) for name, value in self.picture.items()}
        self.other, self.limit = novelty["other_spread"] ** -2, novelty["limit"]
        shrink = np.sqrt(np.maximum(self.other - np.array(novelty["spreads"]) ** -2.0, 0))
        axes, centres = np.array(novelty["axes"]) * shrink[:, None], np.array(novelty["centres"])
        self.middle = centres.mean(axis=0).astype(np.float32)
        centres -= self.middle
        pulls = self.other * centres - centres @ axes.T @ axes
        self.matrix = np.vstack([constants["weights"], axes, -2 * pulls]).astype(np.float32)
        biases = constants["biases"] + constants["weights"] @ self.middle
        self.offsets = np.float32([*biases, *[0] * len(axes), *np.sum(pulls * centres, axis=1)])[:, None]
        self.splits, self.membership = [len(biases), len(biases) + len(axes)], constants["membership"]
        self.odds = np.float32([0, *card["rules"]["minimum_odds"].values()])
        self.chain, self.strips, self.pool = (
            NumpyAlignedChain(),
            Strips(THREADS, 55),
            ThreadPoolExecutor(THREADS),
        )
        self.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self.newest, self.blurred, self.own, self.local = np.zeros((4, 5, ROWS, COLUMNS), np.float32)
        self.usable, self.reach, self.brightness, self.vessels = np.ones((4, ROWS, COLUMNS), np.float32)
        self.blocks = np.zeros((-(-ROWS // 2), BANDS, COLUMNS), np.float32)
        self.layers = np.zeros((4, ROWS, COLUMNS), np.uint8)
        self._grey, self._spare = self.layers[0].copy(), np.empty((THREADS, 14, BANDS, COLUMNS), np.float32)

    def _screen(self, frame: np.ndarray, rows: slice, thread: int) -> None:
        spectra = self.chain.strip(frame, rows, thread)
        offsets = np.subtract(spectra, self.middle[:, None], out=self._spare[thread, : len(spectra)])
        products = self.matrix @ offsets
        products += self.offsets
        scores, along, centres = np.split(products, self.splits, axis=1)
        scores -= scores.max(axis=1, keepdims=True)
        shares = self.membership @ np.exp(np.maximum(scores, -28, out=scores), out=scores)
        np.divide(shares, shares.sum(axis=1, keepdims=True), out=self.newest[:, rows].swapaxes(0, 1))
        distance = self.other * np.einsum("rbc,rbc->rc", offsets, offsets) + centres.min(axis=1)
        distance -= np.einsum("rbc,rbc->rc", along, along)
        self.usable[rows] = distance <= self.limit * (1 / 1.4 + (1.4 - 1 / 1.4) * self.usable[rows])
        pairs = len(spectra) // 2
        usable = self.usable[rows][: 2 * pairs].reshape(pairs, 2, COLUMNS)
        target = self.blocks[rows.start // 2 :][:pairs]
        np.einsum("rkbc,rkc->rbc", spectra[: 2 * pairs].reshape(pairs, 2, BANDS, COLUMNS), usable, out=target)

    def _blur(self, channel: int) -> None:
        source, target = (
            (self.newest[channel] * self.usable, self.blurred[channel])
            if channel < 5
            else (self.usable, self.reach)
        )
        cv2.GaussianBlur(source, (15, 15), 3, dst=target, borderType=cv2.BORDER_CONSTANT)

    def _average(self, rows: slice, _: int) -> None:
        blurred, level = self.blurred[:, rows], self.chain.brightness[rows]
        blurred /= self.reach[rows] + 1e-30
        blurred -= self.local[:, rows]
        still = (np.abs(blurred).max(axis=0) < 0.2) & (np.abs(level - self.brightness[rows]) < 0.08 * level)
        weight, self.brightness[rows] = 1 - np.float32(0.85) * still, level
        self.local[:, rows] += blurred * weight
        self.own[:, rows] += (self.newest[:, rows] - self.own[:, rows]) * weight
        np.add(self.own[2, rows], self.own[3, rows], out=self.vessels[rows])

    def _decide(self, rows: slice, _: int) -> None:
        kept, (labels, first, second, confidence) = self.blurred[:, rows], self.layers[:, rows]
        np.copyto(kept, self.local[:, rows])
        np.copyto(kept, self.own[:, rows], where=self._thin[rows])
        best = kept.max(axis=0)
        numbers, winners = np.arange(1, 6, dtype=np.uint8)[:, None, None], kept == best
        np.max(winners * numbers, axis=0, out=first)
        others = kept * ~winners
        rival = others.max(axis=0)
        np.max((others == rival) * numbers, axis=0, out=second)
        np.copyto(rival, kept[1], where=first == 1)
        shown = (best >= rival * self.odds.take(first)) & (best * self.usable[rows] >= 0.4)
        np.maximum(first, ~shown * np.uint8(255), out=labels)
        confidence[:] = best * 255

    def _matches(self) -> bool:
        size = COLUMNS // 4, ROWS // 4
        sums = self.blocks[: 2 * size[1] : 2] + self.blocks[1 : 2 * size[1] : 2]
        sums = cv2.resize(
            sums.reshape(-1, COLUMNS)[:, : 4 * size[0]], None, fx=0.25, fy=1, interpolation=cv2.INTER_AREA
        )
        sums = np.ascontiguousarray(sums.reshape(size[1], BANDS, -1).swapaxes(1, 2))
        weights, cortex = (
            cv2.resize(plane[: 4 * size[1], : 4 * size[0]], size, interpolation=cv2.INTER_AREA)
            for plane in (4 * self.usable, (self.layers[1] <= 2) * np.uint8(255))
        )
        sums, totals = (
            cv2.GaussianBlur(one, (9, 9), 1.5, borderType=cv2.BORDER_CONSTANT) for one in (sums, weights)
        )
        stored, gaps = self.picture["spectra"] - self.picture["spectra"][0], []
        for blocks in (np.flatnonzero(weights > 0), np.flatnonzero(weights * cortex > 0)):
            chosen = blocks[np.linspace(0, len(blocks) - 1, 128).astype(int)]
            found = (sums.reshape(-1, BANDS)[chosen] / totals.reshape(-1, 1)[chosen]) @ self.picture[
                "whitening"
            ].T
            found -= self.picture["spectra"][0]
            squares = (np.square(stored).sum(axis=1) - 2 * found @ stored.T).min(axis=1)
            gaps.append(np.median(np.sqrt(np.abs(squares + np.square(found).sum(axis=1)))))
        return bool(max(gaps) <= self.picture["limit"])

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        self.chain.strips(lambda rows, thread: self._screen(frame, rows, thread))
        before, self._grey = self._grey, cv2.convertScaleAbs(self.chain.brightness, alpha=400)
        motion = self.pool.submit(self.flow.calc, before, self._grey, None)
        list(self.pool.map(self._blur, range(6)))
        motion.result()
        self.strips(self._average)
        around = cv2.boxFilter(self.vessels, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        self._thin = np.minimum(self.vessels, (around - self.vessels) / 2) >= 0.75
        self.strips(self._decide)
        return self.layers[0] if self._matches() else np.full_like(self.layers[0], 255)
