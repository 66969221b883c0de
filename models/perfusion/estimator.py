"""From two spectra of one place to the change in saturation and blood between them, for one set of bands.

The log of their ratio is linear in the change of absorption, and the camera's constant errors cancel in it. Its
factor is the light's path length, which depends on the tissue, and so is estimated from the mean of the two. That
mean does carry the camera's errors: the less it looks like physics, the less it is trusted. The weights are a least
squares fit to diffusion theory. Brightness plays no part. Large changes also get a `second_opinion`.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ...camera.wavelengths import describe_bands
from ...core.errors import InputError
from ...core.kernels import simd
from ...core.kernels.parallel import kernel
from .diffusion import Pairs, camera_errors, lamp_changes, random_pairs, random_tilts
from .second_opinion import SecondOpinion

# A log spectrum is reduced to so many coordinates. The first three span the changes of tissue, and five its spectra.
COORDINATES, OF_CHANGE, OF_TISSUE = 8, 3, 5
_LEADING = 4  # Coordinates of the mean that even a poor camera gives well.
_FACTORS = 4 + COORDINATES + _LEADING + _LEADING * (_LEADING + 1) // 2
_RANGE_NM = 630, 1000  # Below, blood absorbs too much for diffusion theory. Above, the absorption table ends.
_MIN_BANDS = 5
_WATER_NM = 930
_PAIRS = 20_000
_NOISE = 0.01  # Of a band's log, once neighbouring pixels are averaged.
_LONE, _LONE_NOISE = 8000, 0.015  # Spectra for the second opinion. Noise keeps it from trusting fine detail.
_UNNOTICED_LIGHT = 0.1  # In the units of `lamp_changes`.
_MAX_ERROR_POINTS = 6.0


@dataclass(frozen=True, eq=False)
class Estimator:
    used: np.ndarray  # The indices of the bands within 630–1000 nm.
    wavelengths: np.ndarray  # Of those.
    basis: np.ndarray  # (coordinates, used bands), scaled so that a vector's length is an RMS over the bands.
    centre: np.ndarray  # The mean coordinates of tissue.
    whitening: (
        np.ndarray
    )  # (coordinates, coordinates): from the rest to standard deviations, camera errors included.
    _scale: np.ndarray
    _weights: np.ndarray
    _second_opinion: SecondOpinion

    @cached_property
    def packed_basis(self) -> np.ndarray:
        return simd.pack_matrix(self.basis)

    @property
    def shows_blood(self) -> bool:
        """Blood is measured against water. Without water's band, a change of oxygen passes for one of blood."""
        return bool(self.wavelengths.max() >= _WATER_NM)

    def change(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """float32 (2, places) from two (coordinates, places): saturation in points, and the blood's log ratio."""
        slopes = _weighted_factors(before, after, self.centre, self._scale, self._weights)[: 2 * OF_TISSUE]
        found = np.einsum(
            "oap,ap->op", slopes.reshape(2, OF_TISSUE, -1), after[:OF_TISSUE] - before[:OF_TISSUE]
        )
        self._second_opinion.temper(before, after, found[0])
        return found


def estimator_for(wavelengths: np.ndarray | None) -> Estimator:
    """Fitted once for these bands in nm. Raises InputError if they cannot tell oxygen from blood and scattering."""
    if wavelengths is None:
        raise InputError("perfusion needs the wavelengths of the bands, and none are stated")
    return _fitted(tuple(wavelengths.tolist()))


@lru_cache(4)
def _fitted(bands_nm: tuple[float, ...]) -> Estimator:
    every = np.array(bands_nm)
    used = np.flatnonzero((every >= _RANGE_NM[0]) & (every <= _RANGE_NM[1]))
    unfit = f"{describe_bands(every)} cannot show a change of perfusion"
    if len(np.unique(every[used])) < _MIN_BANDS:
        raise InputError(f"{unfit}: that needs at least {_MIN_BANDS} within {_RANGE_NM[0]}–{_RANGE_NM[1]} nm")
    wavelengths, random = every[used], np.random.default_rng(0)
    pairs, errors = random_pairs(wavelengths, _PAIRS, 1), camera_errors(wavelengths, _PAIRS, 2)
    basis = _basis(pairs, errors)
    light = random.normal(0, _UNNOTICED_LIGHT, (_PAIRS, 2)) @ lamp_changes(wavelengths)
    before, after = (
        basis @ (spectra + errors + random.normal(0, _NOISE, errors.shape)).astype(np.float32).T
        for spectra in (pairs.before, pairs.after + light)
    )
    clean = basis @ pairs.before.T
    centre, scale = clean.mean(axis=1), 1 / np.hypot(clean.std(axis=1), 0.002)
    factors = _weighted_factors(before, after, centre, scale, simd.pack_matrix(np.eye(_FACTORS)))[:_FACTORS]
    terms = ((after - before)[:OF_TISSUE, None] * factors).reshape(-1, _PAIRS).astype(np.float64)
    truth = np.array([pairs.saturation, pairs.blood])
    weights = np.linalg.solve(terms @ terms.T + 1e-4 * np.eye(len(terms)), terms @ truth.T).T
    error = np.sqrt(np.mean(np.square(weights[0] @ terms - pairs.saturation)))
    if error > _MAX_ERROR_POINTS:
        raise InputError(
            f"{unfit}: even in theory they err by {error:.1f} points, and the limit is {_MAX_ERROR_POINTS:.0f}; "
            "bands on both sides of 800 nm, from 700 nm or below, do best"
        )
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(after) + 1e-9 * np.eye(COORDINATES))).astype(
        np.float32
    )
    lone = pairs.after[:_LONE] + random_tilts(wavelengths, _LONE, random)
    lone += random.normal(0, _LONE_NOISE, lone.shape)
    second_opinion = SecondOpinion.fitted(basis @ lone.T, pairs.saturation_after[:_LONE])
    packed = simd.pack_matrix(weights.reshape(-1, _FACTORS))
    return Estimator(used, wavelengths, basis, centre, whitening, scale, packed, second_opinion)


def _basis(pairs: Pairs, errors: np.ndarray) -> np.ndarray:
    """Principal directions, each at right angles to brightness and to those before. Zero where the bands run out."""
    bands = errors.shape[1]
    found = np.full((1, bands), bands**-0.5)
    sets = (pairs.after - pairs.before, OF_CHANGE), (pairs.before, OF_TISSUE), (errors, COORDINATES)
    for spectra, upto in sets:
        rest = spectra - spectra @ found.T @ found
        found = np.r_[found, np.linalg.eigh(rest.T @ rest)[1].T[::-1][: min(upto + 1, bands) - len(found)]]
    return np.pad(found[1:] / np.sqrt(bands), ((0, COORDINATES + 1 - len(found)), (0, 0))).astype(np.float32)


@kernel
def _weighted_factors(
    before: np.ndarray, after: np.ndarray, centre: np.ndarray, scale: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """(outputs, places): the packed `weights` times the factors on which the path length depends."""
    result = np.empty((weights.shape[0] * weights.shape[2], before.shape[1]), np.float32)
    mean, factors = simd.new_tile(COORDINATES), simd.new_tile(_FACTORS)
    sums = simd.new_tile(len(result))
    for place in range(0, before.shape[1], simd.LANES):
        oddness = simd.splat(0.0)
        for axis in range(COORDINATES):
            middle = (simd.load(before, (axis, place)) + simd.load(after, (axis, place))) * 0.5
            score = (middle - centre[axis]) * scale[axis]
            oddness += score * score * (axis >= _LEADING)
            simd.store(
                mean, (axis,), score / simd.sqrt(score * score * 0.16 + 1.0)
            )  # It must not extrapolate.
        trust = 1.0 / (oddness * 0.1 + 1.0)
        step = simd.load(after, (0, place)) - simd.load(before, (0, place))
        size = step * step / (step * step + 0.02)
        simd.store(factors, (0,), simd.splat(1.0))
        simd.store(factors, (1,), trust)
        simd.store(factors, (2,), size)
        simd.store(factors, (3,), size * simd.load(mean, (0,)))
        count = 4
        for axis in range(COORDINATES):
            score = simd.load(mean, (axis,))
            simd.store(factors, (count,), score * trust)
            count += 1
            if axis < _LEADING:
                simd.store(factors, (count,), score)
                for other in range(axis + 1):
                    simd.store(factors, (count + 1 + other,), score * simd.load(mean, (other,)) * trust)
                count += axis + 2
        simd.matrix_product(weights, factors, sums)
        for output in range(len(result)):
            simd.store(result, (output, place), simd.load(sums, (output,)))
    return result
