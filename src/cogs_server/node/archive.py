"""A running server's result folder."""

import threading
import time
from pathlib import Path

import torch

from cogs_core.settings import Settings
from cogs_server.result.folder import EXPORTS, RESULT, STORE, replacing
from cogs_server.server import Server
from cogs_server.store import Store


class Archive:
    """Holds the server of the present map. Only `receive` may be called from another thread."""

    def __init__(self, folder: Path, settings: Settings, device: torch.device) -> None:
        self.folder, self._settings, self._device = folder, settings, device
        self._swapping = threading.Lock()
        self._open()

    def receive(self, data: bytes) -> None:
        with self._swapping:
            self.server.receive(data)

    @property
    def is_resetting(self) -> bool:
        return self._swapping.locked()

    def save(self) -> None:
        """Export all that is merged."""
        with replacing(self.folder, EXPORTS) as draft:
            self.server.export(draft)

    def reset(self) -> Path | None:
        """Begin an empty map, and return the folder that the old one has moved to, if any."""
        with self._swapping:
            if not self.store.keyframes():
                return None
            self.server.merge()
            self.save()
            aside = self.folder / f"before-{time_label()}"
            aside.mkdir()
            self.store.close()
            for name in RESULT:
                if (self.folder / name).exists():
                    (self.folder / name).rename(aside / name)
            self._open()
        return aside

    def close(self) -> bool:
        """Save the map, and tell whether there was one. An empty store is not left behind."""
        if filled := bool(self.store.keyframes()):
            self.save()
        self.store.close()
        if not filled:
            (self.folder / STORE).unlink()
        return filled

    def _open(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = Store(self.folder / STORE, create=True)
        self.server = Server(self.store, self._settings, self._device)


def time_label() -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S")
