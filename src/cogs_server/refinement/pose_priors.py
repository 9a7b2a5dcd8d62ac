"""Pairwise constraints as a quadratic cost on twists of the keyframes."""

import numpy as np
from scipy import sparse

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_server.map.records import (
    Constraint,
    Poses,
    cauchy_weights,
    chi_squared,
    residuals,
    stacked,
)


class PosePriors:
    """Linearised once, at the poses that refinement starts from."""

    def __init__(self, constraints: list[Constraint], start: Poses, weight: float) -> None:
        index_of = {key: index for index, key in enumerate(start)}
        ends = np.reshape(
            [(index_of[c.source], index_of[c.target]) for c in constraints], (-1, 2, 1)
        )
        at, size = (6 * ends.astype(int) + np.arange(6)).reshape(-1, 12), 6 * len(start)
        sources, targets, _ = stacked(constraints, start)
        source_from_target = poses.invert(sources) @ targets
        errors = residuals(constraints, start)
        # In radians and metres.
        self.median_residual = (
            float(np.median(np.linalg.norm(errors, axis=1))) if constraints else np.inf
        )

        information = np.reshape([each.information for each in constraints], (-1, 6, 6))
        information = (
            information * weight * cauchy_weights(chi_squared(constraints, start))[:, None, None]
        )
        by_target = -poses.adjoint(source_from_target)
        jacobians = np.concatenate([np.broadcast_to(np.eye(6), by_target.shape), by_target], axis=2)
        weighted = jacobians.mT @ information
        self._gradient = np.bincount(at.ravel(), np.matvec(weighted, errors).ravel(), size)
        places = np.repeat(at, 12, axis=1).ravel(), np.tile(at, 12).ravel()
        self._hessian = sparse.csr_array(((weighted @ jacobians).ravel(), places), (size, size))

    def gradient(self, twists: Float64) -> Float64:
        """Return the cost's gradient [K, 6] where the keyframes have moved by `twists` [K, 6]."""
        return np.reshape(self._gradient + self._hessian @ twists.ravel(), twists.shape)
