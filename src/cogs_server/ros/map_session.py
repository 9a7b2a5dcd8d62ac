"""A running server's result folder."""

import threading
import time
from pathlib import Path

import torch

from cogs_core.settings import Settings
from cogs_server.export.folder import EXPORTS, IN_USE, RESULT, STORE, back_up, publish, replacing
from cogs_server.map.components import fix_numbers
from cogs_server.map.repair import open_repaired
from cogs_server.pose_graph.solver import GraphSolver
from cogs_server.server import Server

_DEFAULT = Path("cogs-maps")


def choose_folder(out: str) -> Path:
    """Without `out`, take the latest map if its server did not stop cleanly, and else a new one."""
    if out:
        return Path(out).expanduser().absolute()
    latest = max(_DEFAULT.glob("????-??-??_??-??-??"), key=_last_written, default=None)
    is_open = latest is not None and (latest / IN_USE).exists()
    return (latest if latest and is_open else _DEFAULT / _time_label()).absolute()


class MapSession:
    """Holds the server of the present map. Another thread may `receive` and ask what it `holds`."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        device: torch.device,
        solver: GraphSolver | None = None,
    ) -> None:
        self.folder, self._settings, self._device = folder, settings, device
        self._solver, self._swapping = solver, threading.Lock()
        self._open()

    def receive(self, data: bytes, robot: str) -> None:
        with self._swapping:
            self.server.receive(data, robot)

    def holds(self, digest: str) -> bool:
        with self._swapping:
            return self.store.holds(digest)

    def save(self) -> None:
        """Export all that is merged."""
        with replacing(self.folder, EXPORTS) as staging:
            self.server.export(staging)

    def reset(self) -> Path | None:
        """Begin an empty map, and return the folder that the old one has moved to, if any."""
        with self._swapping:
            if not self.store.keyframes():
                return None
            self.server.merge(final=True)
            self.save()
            aside = self.folder / f"before-{_time_label()}"
            aside.mkdir()
            self.store.close()
            try:
                publish(self.folder, aside, RESULT)
            finally:
                self._open()
        return aside

    def repair(self) -> None:
        """Mend damage that a read has met, and go on from the last commit."""
        with self._swapping:
            live_sessions = self.server.live_sessions
            self.store.close()
            self._open()
            self.server.live_sessions = live_sessions

    def close(self) -> bool:
        """Save the map, and tell whether there was one. An empty store is not left behind."""
        if filled := bool(self.store.keyframes() or self.store.traffic()):
            self.server.merge(final=True)
            self.save()
        self.store.close()
        if not filled:
            (self.folder / STORE).unlink()
        return filled

    def _open(self) -> None:
        self.store = open_repaired(self.folder / STORE, lambda: back_up(self.folder))
        fix_numbers(self.store)
        self.server = Server(self.store, self._settings, self._device, solver=self._solver)


def _last_written(folder: Path) -> float:
    return folder.stat().st_mtime


def _time_label() -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S")
