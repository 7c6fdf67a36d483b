"""This module fits a normal kidney to a real one, and then asks how much better it fits with a piece missing.

The fit is by least squares. Each point counts by its noise, and each of the shape's fields is drawn towards its usual
value, so that the fit cannot explain a scar away as an odd but normal kidney.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from febris.services.imaging.shapes import NORMAL, Bean, Wedge, background_of, blurred, loss_in, place_in, uptake_of
from febris.services.imaging.upright import DOWN, OUTWARDS, UprightKidney
from febris.shared.inference.arrays import Array, Flags

_USUAL, _LEEWAY = np.array(NORMAL).T
_FIELDS = len(NORMAL)
_PULL_TO_USUAL = 4  # neighbouring points err together, so the usual values must weigh more than one point does
_LUMPS, _LUMPS_AT_HILUM = 0.03, 0.15  # a normal kidney is this far from smooth, as a share of its peak
_CORTEX_BEGINS = 0.5  # of the way from the centre to the margin. The medulla within that may dip
_NUDGE = 2e-3
_MOST_STEPS, _LEAST_GAIN = 8, 0.025
_DAMPINGS = np.array([1e-4, 0.01, 0.3, 5])

_PLACES = np.radians(np.arange(-120, 121, 15))  # around the margin from outwards, leaving out the hilum
_TRIAL_WEDGES = ((25, 0.77), (25, 0.5), (45, 0.6), (45, 0.38), (90, 0.3))  # half-angle in degrees, and depth
_WEDGE_LEEWAY = Wedge(apex_outwards=0.6, apex_down=0.6, direction=0.8, half_angle=0.8, loss=0.6)
_POLE_LEEWAY = Wedge(apex_outwards=0.3, apex_down=0.5, direction=0.4, half_angle=0.15, loss=0.1)
_MARGIN_LEEWAY = _POLE_LEEWAY._replace(apex_outwards=0.5, apex_down=0.3)


def _columns(rows: Array) -> Array:
    """Turn rows of fields, one for each trial shape, into fields that broadcast over the grid in single precision."""
    return np.asarray(np.atleast_2d(rows).T[:, :, None, None].astype(np.float32, order="C"))


def _with_slopes(function: Callable[[Array], Array], fields: Array) -> tuple[Array, Array]:
    """Return a function's values, and a row of their slopes for each field, by nudging every field in one call."""
    values = function(np.vstack([fields, fields + _NUDGE * np.eye(len(fields))]))
    return values[0], (values[1:] - values[0]) / _NUDGE


def _least_squares(misfits: Callable[[Array], Array], fields: Array) -> tuple[Array, float]:
    """Return the fields with the least sum of squared misfits, and that sum, by Levenberg and Marquardt's method.

    Each step tries several dampings in one call. SciPy's solvers try one at a time, which is too slow for a scan.
    """
    for _ in range(_MOST_STEPS):
        misfit, slopes = _with_slopes(misfits, fields)
        squares, curvature = float(misfit @ misfit), slopes @ slopes.T
        damped = curvature + _DAMPINGS[:, None, None] * np.diag(curvature.diagonal())
        trials = fields - np.linalg.solve(damped, slopes @ misfit)
        sums = (misfits(trials) ** 2).sum(1)
        gain = 1 - sums.min() / squares
        if gain > 0:
            fields, squares = trials[sums.argmin()], float(sums.min())
        if not gain > _LEAST_GAIN:
            break
    return fields, squares


@dataclass(frozen=True)
class Fit:
    """A Fit is the normal shape that is nearest to a kidney, less any pieces that are known to be missing."""

    kidney: UprightKidney
    fields: Array
    """These are the fields of the Bean."""
    spared: Array
    """This is the share of each point's uptake that the missing pieces leave."""

    @classmethod
    def of(cls, kidney: UprightKidney) -> "Fit":
        """Fit a normal kidney with nothing missing."""
        start = np.array(Bean(*_USUAL)._replace(half_width=kidney.half_width))
        unfitted = cls(kidney, start, spared=np.ones_like(DOWN))
        return cls(kidney, _least_squares(unfitted._misfits, start)[0], unfitted.spared)

    @property
    def bean(self) -> Bean[float]:
        """Return the fitted shape."""
        return Bean(*self.fields.tolist())

    @cached_property
    def whole(self) -> Array:
        """Return the fitted uptake before it is blurred, with nothing missing."""
        return np.asarray(uptake_of(Bean(*_columns(self.fields)))[0])

    @cached_property
    def place(self) -> tuple[Array, Array]:
        """Return each point's place across and along the fitted shape, whose margin is at 1."""
        across, along = place_in(Bean(*_columns(self.fields)))
        return across[0], along[0]

    @cached_property
    def _weights(self) -> Array:
        """Return the weight of each nearby point. The hilum, which may have any shape, has little."""
        kidney = self.kidney
        hilum = np.exp(-(((OUTWARDS / kidney.half_width + 0.7) / 0.7) ** 2) - (DOWN / 0.45) ** 2)
        return np.asarray((kidney.variance + _LUMPS**2 + (_LUMPS_AT_HILUM * hilum) ** 2)[kidney.nearby] ** -0.5)

    def _misfits(self, rows: Array, usual: Array = _USUAL, leeway: Array = _LEEWAY) -> Array:
        """Return how far each trial lies above each point, and each of its fields from the usual value.

        A row holds a Bean's fields, which a Wedge's may follow.
        """
        fields, kidney = _columns(rows), self.kidney
        bean = Bean(*fields[:_FIELDS])
        uptake = uptake_of(bean) * self.spared
        if len(fields) > _FIELDS:
            uptake *= 1 - loss_in(Wedge(*fields[_FIELDS:]))
        seen = blurred(uptake, bean, kidney.half_length_mm) + background_of(bean)
        of_points = (seen[:, kidney.nearby] - kidney.uptake[kidney.nearby]) * self._weights
        return np.hstack([of_points, _PULL_TO_USUAL * (rows - usual) / leeway])

    @cached_property
    def _misfit(self) -> Array:
        return np.asarray(self._misfits(self.fields[None])[0])

    @property
    def unevenness(self) -> float:
        """Return the root mean square of the misfit in the outer cortex, once the finest noise is smoothed away."""
        misfit = np.zeros(DOWN.shape)
        misfit[self.kidney.nearby] = self._misfit[:-_FIELDS]
        across, along = self.place
        cortex = self.kidney.inside & (np.hypot(np.maximum(across, 0), along) > _CORTEX_BEGINS)
        return float(np.sqrt((ndimage.gaussian_filter(misfit, 1.1)[cortex] ** 2).sum() / max(cortex.sum(), 1)))

    def _trial_wedges(self) -> Array:
        """Return wedges of several shapes, which point into the kidney from each place on its outer margin."""
        across, along = self.place
        to_margin = np.hypot(across - np.cos(_PLACES)[:, None, None], along - np.sin(_PLACES)[:, None, None])
        nearest = to_margin.reshape(len(_PLACES), -1).argmin(1)
        margin = OUTWARDS.flat[nearest] + 1j * DOWN.flat[nearest]  # a complex number is a point on the grid
        square_on = self.bean.half_length * np.cos(_PLACES) + 1j * self.bean.half_width * np.sin(_PLACES)
        directions = np.angle(np.sign(margin) + np.sign(square_on))
        return np.array(
            [
                Wedge(apex.real, apex.imag, direction, np.radians(half_angle), loss=0.6)
                for half_angle, depth in _TRIAL_WEDGES
                for apex, direction in zip(margin - depth * np.exp(1j * directions), directions, strict=True)
            ]
        )

    def likeliest_wedge(self) -> tuple[Wedge[float], float]:
        """Return the trial wedge that best matches the shortfall in uptake, with an estimate of its evidence.

        This is a score test: whatever part of a wedge a change in the normal shape could imitate is left out.
        """
        wedges, kidney = self._trial_wedges(), self.kidney
        taken = loss_in(Wedge(*_columns(wedges))) * self.whole * self.spared
        shadows = blurred(taken, Bean(*_columns(self.fields)), kidney.half_length_mm)[:, kidney.nearby] * self._weights
        shadows = np.pad(shadows, ((0, 0), (0, _FIELDS)))
        misfit, slopes = _with_slopes(self._misfits, self.fields)
        shadows -= np.linalg.solve(slopes @ slopes.T, slopes @ shadows.T).T @ slopes
        evidence = shadows @ misfit / np.maximum(np.linalg.norm(shadows, axis=1), 1e-6)
        return Wedge(*wedges[evidence.argmax()].tolist()), float(evidence.max())

    def less_wedge(self, wedge: Wedge[float]) -> "MissingPiece":
        """Fit the kidney again with a wedge missing, whose place, shape and depth are free too."""
        return self._less(wedge, _WEDGE_LEEWAY, self.bean)

    def less_pole(self, end: int) -> "MissingPiece":
        """Fit the kidney again as a longer one that is cut straight across its upper (-1) or lower (1) pole."""
        bean = self.bean
        cut = Wedge(0, bean.centre_down + 0.88 * end * bean.half_length, end * np.pi / 2, np.pi / 2, loss=0.97)
        longer = bean._replace(centre_down=bean.centre_down + 0.16 * end, half_length=bean.half_length + 0.14)
        return self._less(cut, _POLE_LEEWAY, longer._replace(taper=0, bluntness=NORMAL.bluntness[0]))

    def less_margin(self) -> "MissingPiece":
        """Fit the kidney again as a wider one that is cut straight down its outer margin."""
        bean, usual = self.bean, Bean(*_USUAL)
        cut = Wedge(bean.centre_outwards + 0.85 * bean.half_width, 0, 0, np.pi / 2, loss=0.97)
        wider = bean._replace(
            centre_outwards=bean.centre_outwards + 0.15 * bean.half_width, half_width=1.2 * bean.half_width
        )
        return self._less(cut, _MARGIN_LEEWAY, wider._replace(bend=usual.bend, bluntness=usual.bluntness))

    def _less(self, wedge: Wedge[float], leeway: Wedge[float], start: Bean[float]) -> "MissingPiece":
        usual, leeways = np.append(_USUAL, wedge), np.append(_LEEWAY, leeway)
        fields, squares = _least_squares(lambda rows: self._misfits(rows, usual, leeways), np.append(start, wedge))
        loss = loss_in(Wedge(*_columns(fields[_FIELDS:])))[0]
        return MissingPiece(
            wedge=Wedge(*fields[_FIELDS:].tolist()),
            loss=loss * self.spared,
            evidence=float(np.sqrt(max(float(self._misfit @ self._misfit) - squares, 0))),
            rest=Fit(self.kidney, fields[:_FIELDS], self.spared * (1 - loss)),
        )


@dataclass(frozen=True)
class MissingPiece:
    """A MissingPiece is a wedge or a pole without which a normal shape fits a kidney better."""

    wedge: Wedge[float]
    loss: Array
    """This is the share of each point's uptake that is missing."""
    evidence: float
    """This is the root of how much the squared misfit fell: roughly, how many times its noise the shortfall is."""
    rest: Fit

    @property
    def share(self) -> float:
        """Return the share of the whole kidney's uptake that is missing."""
        return float((self.loss * self.rest.whole).sum() / self.rest.whole.sum())

    @property
    def points(self) -> Flags:
        """Return the points of the grid that the piece covers."""
        loss = self.loss * (np.hypot(*self.rest.place) <= 1.1)
        return np.asarray(loss >= loss.max() / 2)

    @property
    def bearing(self) -> float:
        """Return where it lies in the kidney, in degrees: -90 is the upper pole, 0 is outwards, and 90 is the lower."""
        across, along = ((axis * self.loss * self.rest.whole).sum() for axis in self.rest.place)
        return float(np.degrees(np.arctan2(along, across)))

    @property
    def notch(self) -> float:
        """Return how far the uptake in it dips under the cortex on both sides, as a share of the kidney's peak.

        A margin that is only flattened has no such dip.
        """
        smooth, points = ndimage.gaussian_filter(self.rest.kidney.uptake, 0.7), self.points
        points &= np.hypot(*self.rest.place) > _CORTEX_BEGINS
        turns = self.wedge.direction + np.radians([60, 75, 90, 105, 120])
        reach = np.array([np.sin(turns), np.cos(turns)])[:, :, None, None] * np.arange(1, 9)[:, None]
        starts = np.argwhere(points).T[:, None, None]
        one_side, other_side = (
            ndimage.map_coordinates(smooth, starts + way, order=1).max(1) for way in (reach, -reach)
        )
        return float((np.minimum(one_side, other_side) - smooth[points]).max(initial=0))
