"""Pairwise constraints as a quadratic cost on twists of the keyframes."""

import numpy as np
from scipy import sparse

from cogs_core import poses
from cogs_core.arrays import Float64
from cogs_server.model import ROBUST_WIDTH, Constraint, Poses


class PosePriors:
    """Linearised once, at the poses that refinement starts from."""

    def __init__(self, constraints: list[Constraint], start: Poses, weight: float) -> None:
        index_of = {key: index for index, key in enumerate(start)}
        blocks, places, misfits = [], [], []
        self._gradient = np.zeros(6 * len(start))
        for each in constraints:
            source_from_target = poses.invert(start[each.source]) @ start[each.target]
            error = poses.to_twist(poses.invert(source_from_target @ each.target_from_source))
            misfits.append(np.linalg.norm(error))
            surprise = error @ each.information @ error
            information = weight * each.information / (1 + surprise / ROBUST_WIDTH**2)
            jacobian = np.hstack([np.eye(6), -poses.adjoint(source_from_target)])
            at = np.add.outer(
                6 * np.array([index_of[each.source], index_of[each.target]]), range(6)
            ).ravel()
            self._gradient[at] += jacobian.T @ information @ error
            blocks.append(jacobian.T @ information @ jacobian)
            places.append(at)
        self.misfit = float(np.median(misfits)) if misfits else np.inf  # radians and metres
        at = np.reshape(places, (-1, 12)).astype(int)
        rows, columns = np.repeat(at, 12, axis=1).ravel(), np.tile(at, 12).ravel()
        self._hessian = sparse.csr_array((np.ravel(blocks), (rows, columns)), (6 * len(start),) * 2)

    def gradient(self, twists: Float64) -> Float64:
        """Return the cost's gradient [K, 6] where the keyframes have moved by `twists` [K, 6]."""
        return np.reshape(self._gradient + self._hessian @ twists.ravel(), twists.shape)
