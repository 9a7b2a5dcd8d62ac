"""The Gaussians of one component that are in memory, with their optimiser's state."""

import zlib
from collections.abc import Iterator

import numpy as np
import torch

from cogs_core.arrays import Float64, Mask
from cogs_core.gaussians import COLOR, FADED, LOGIT_OPACITY
from cogs_core.optimisation.exposure import EXPOSURE_SIZE, recentre
from cogs_core.optimisation.optimiser import Optimiser
from cogs_core.optimisation.scene import Scene
from cogs_core.settings import Refinement
from cogs_server.map.records import Keyframe
from cogs_server.map.resident import Changes, Map
from cogs_server.map.store import Block

BUDGET = 1_500_000  # Gaussians, of about 250 bytes with their optimiser's state
NEIGHBOURHOOD = 500_000  # Gaussians around a keyframe's focus, which hold all that it can see


class WorkingSet:
    """The scene has every anchor's pose and exposure, but only the blocks that are paged in.

    Paging discards changes, so `save` comes first. After any error, discard the whole set.
    """

    def __init__(
        self,
        map_: Map,
        component: int,
        anchors: list[Keyframe],
        settings: Refinement,
        device: torch.device,
        is_paged: bool,
    ) -> None:
        self._map, self._component, self._is_paged = map_, component, is_paged
        self.anchors, self.scene = anchors, Scene(device)
        headers = map_.store.block_headers()
        exposures = np.array([headers[each.id].exposure for each in anchors], np.float32)
        self.scene.add_keyframes(
            self._poses(anchors), torch.from_numpy(exposures.reshape(-1, EXPOSURE_SIZE))
        )
        self.optimiser = Optimiser(self.scene, settings, np.random.default_rng(component))
        self._sizes = [headers[each.id].size for each in anchors]
        self._digests: dict[int, int | None] = {}  # of the resident blocks as stored, by anchor

    @property
    def fits(self) -> bool:
        """Tell whether the whole component can be resident."""
        return not self._is_paged or max(sum(self._sizes), len(self.scene.gaussians)) <= BUDGET

    def follow_map(self) -> None:
        """Move the anchors to the map's poses. Their Gaussians ride along."""
        self.scene.world_from_anchors = self._poses(self.anchors)

    def add_anchors(self, keyframes: list[Keyframe]) -> None:
        """Take note of keyframes that were added to the scene, with their Gaussians."""
        self._digests |= dict.fromkeys(range(len(self.anchors), len(self.anchors) + len(keyframes)))
        self.anchors, self._sizes = self.anchors + keyframes, self._sizes + [0] * len(keyframes)
        self.optimiser.follow_scene()

    def page_in(self, keyframes: list[Keyframe]) -> int:
        """Hold what some keyframes see, for as many as the budget allows. Return how many."""
        if self.fits:
            self._hold(np.ones(len(self.anchors), bool))
            return len(keyframes)
        foci, sizes = self.foci(self.anchors), np.array(self._sizes)
        needed, served = np.zeros(len(sizes), bool), 0
        for focus in self.foci(keyframes):
            nearest = np.linalg.norm(foci - focus, axis=1).argsort()
            wider = needed.copy()
            wider[nearest[: np.searchsorted(sizes[nearest].cumsum(), NEIGHBOURHOOD) + 1]] = True
            if served and sizes[wider].sum() > BUDGET:
                break
            needed, served = wider, served + 1
        self._hold(needed)
        return served

    def foci(self, keyframes: list[Keyframe]) -> Float64:
        return self._map.foci({k.id: self._map.estimates[k.id].refined for k in keyframes})

    def save(self, changes: Changes, scene: Scene | None = None) -> None:
        """Apply `changes` together with the blocks that differ from the store's."""
        blocks = self._resident(scene or self.scene)
        digests = {index: _digest(block) for index, block in blocks.items()}
        changes.blocks = [
            (self.anchors[index], self._component, block)
            for index, block in blocks.items()
            if digests[index] != self._digests[index]
        ]
        self._map.apply(changes)
        self._digests |= digests
        for index, block in blocks.items():
            self._sizes[index] = len(block.gaussians)

    def centre_exposures(self, tolerance: float) -> None:
        """Make the mean exposure the identity, so that the map looks right without one.

        This rewrites every block, so it waits until the mean is off by more than `tolerance`.
        """
        mean = self.scene.exposures.mean(dim=0).cpu()
        if not mean.abs().max() > tolerance:
            return

        def centred() -> Iterator[tuple[Keyframe, int, Block]]:
            for anchor in self.anchors:
                block = self._map.store.block(anchor)
                colors, exposure = map(
                    torch.from_numpy, (block.gaussians[:, COLOR], block.exposure)
                )
                recentre(colors, exposure, mean)
                yield anchor, self._component, block

        self._map.apply(Changes(blocks=centred()))
        recentre(self.scene.gaussians[:, COLOR], self.scene.exposures, mean.to(self.scene.device))
        self._digests |= {i: _digest(block) for i, block in self._resident(self.scene).items()}

    def _hold(self, needed: Mask) -> None:
        """Blocks that are no longer needed stay, until their room is."""
        missing = [i for i in np.flatnonzero(needed).tolist() if i not in self._digests]
        kept = needed.copy()
        if self.fits or len(self.scene.gaussians) + sum(self._sizes[i] for i in missing) <= BUDGET:
            if not missing:
                return
            kept[list(self._digests)] = True
        rows = torch.from_numpy(kept).to(self.scene.device)[self.scene.anchors].nonzero()[:, 0]
        added = {i: self._map.store.block(self.anchors[i]).gaussians for i in missing}
        self.optimiser.prune_and_add(rows, added)
        self._digests = {i: self._digests.get(i) for i in np.flatnonzero(kept).tolist()}
        self._digests |= {
            i: _digest(b) for i, b in self._resident(self.scene).items() if i in added
        }

    def _resident(self, scene: Scene) -> dict[int, Block]:
        blocks, exposures = scene.by_anchor(), scene.exposures.cpu().numpy()
        return {
            i: Block(blocks[i][blocks[i][:, LOGIT_OPACITY] > FADED], exposures[i])
            for i in self._digests
        }

    def _poses(self, keyframes: list[Keyframe]) -> Float64:
        return np.reshape([self._map.estimates[each.id].refined for each in keyframes], (-1, 4, 4))


def _digest(block: Block) -> int:
    return zlib.crc32(block.gaussians.tobytes(), zlib.crc32(block.exposure.tobytes()))
