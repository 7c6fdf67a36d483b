"""A fitted model as plain data: boosted trees, a penalised regression or their blend, with its calibration."""

import numpy as np
import xgboost
from msgspec import Raw, Struct
from scipy.special import expit

from shared.training.columns import Array


class Preparation(Struct, frozen=True):
    """The paper's, for learners that take no gaps: fill each with the median, flag it, and standardise.

    Values are first clipped to the range of nearly all training rows, so that no outlier can carry a linear model far.
    """

    fill: list[float]
    lowest: list[float]
    highest: list[float]
    centre: list[float]
    scale: list[float]

    @classmethod
    def fitted_to(cls, values: Array) -> "Preparation":
        known = np.where(np.isnan(values).all(0), 0.0, values)
        lowest, fill, highest = np.nanpercentile(known, [0.5, 50, 99.5], axis=0, method="nearest").tolist()
        filled = np.clip(np.where(np.isnan(values), fill, values), lowest, highest)
        spread = filled.std(0)
        return cls(fill, lowest, highest, filled.mean(0).tolist(), np.where(spread > 1e-12, spread, 1.0).tolist())

    def apply(self, values: Array) -> Array:
        """Each feature, and then each feature's flag."""
        filled = np.clip(np.where(np.isnan(values), self.fill, values), self.lowest, self.highest)
        return np.hstack([(filled - self.centre) / self.scale, np.isnan(values)])


class Predictor(Struct, frozen=True):
    """Part of the stored format. Its log odds are an intercept, plus a linear part, plus a multiple of the trees'."""

    preparation: Preparation
    weights: list[float]
    intercept: float
    trees: Raw
    """In XGBoost's JSON."""
    tree_weight: float

    def _from_trees(self, values: Array, *, by_feature: bool) -> Array:
        booster = xgboost.Booster(model_file=bytearray(self.trees))
        return booster.predict(xgboost.DMatrix(values), output_margin=not by_feature, pred_contribs=by_feature).astype(
            float
        )

    def probabilities(self, values: Array) -> Array:
        linear = self.preparation.apply(values) @ self.weights
        return np.asarray(
            expit(self.intercept + linear + self.tree_weight * self._from_trees(values, by_feature=False))
        )

    def contributions(self, values: Array) -> Array:
        """What each feature, or its absence, adds to each row's log odds."""
        measured, absent = np.hsplit(self.preparation.apply(values) * self.weights, 2)
        return np.asarray(measured + absent + self.tree_weight * self._from_trees(values, by_feature=True)[:, :-1])
