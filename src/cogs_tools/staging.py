"""The staging directory of a result: inside its folder, kept after a crash, published whole."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cogs_core.errors import InputError
from cogs_server.export.folder import (
    REPORT,
    RESULT,
    STAGING,
    STORE,
    back_up,
    occupying,
    publish,
    refuse_to_overwrite,
)
from cogs_server.export.report import Report
from cogs_server.map.components import fix_numbers
from cogs_server.map.repair import open_repaired
from cogs_server.map.store import Store
from cogs_server.map.store.opening import copy_store, require_store
from cogs_server.server import Server
from cogs_tools.progress import progress

PLAN = "run"  # the store's note of what the run was asked, and how it named the robots
_COMMIT_PERIOD, _COMMIT_SHARE = 15.0, 0.02  # seconds at least, and of the time at most


class StagingDirectory:
    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, out / STAGING

    def exists(self) -> bool:
        return (self.folder / STORE).exists()

    def refuse_to_overwrite(self, base: Path | None) -> None:
        """Only a result that is the `base` of the new one may be replaced without asking."""
        if self.exists():
            raise InputError(
                f"{self.out} holds an interrupted run. Finish it with --resume or `cogs refine`, "
                "or pass --overwrite."
            )
        if not (base and self.out.exists() and base.exists() and base.samefile(self.out)):
            refuse_to_overwrite(self.out)

    @contextmanager
    def open(self, base: Path | None, resume: bool) -> Iterator[Store]:
        """Yield the staged store: as it was left, as a copy of the result `base`, or empty."""
        if base and not resume:
            require_store(base / STORE)  # a wrong folder is refused before anything is made
        with (
            occupying(self.out),
            closing(self._repaired(STORE) if resume else self._begin(base)) as store,
        ):
            yield store

    def finished_request(self) -> object:
        """Return what the run that made the folder's result was asked, if that is known."""
        if self.exists() or not (self.out / STORE).exists():
            return None
        with closing(Store(self.out / STORE)) as store:
            plan = store.note(PLAN)  # only `cogs run` leaves one
        return plan["request"] if plan else None

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def finish(self, server: Server, store: Store) -> Report:
        """Export, and take the place of the folder's result."""
        for leftover in (each for each in self.folder.iterdir() if each.is_dir()):
            shutil.rmtree(leftover)
        report = server.export(self.folder)
        store.close()
        if (self.out / f"{STORE}-journal").exists():
            require_store(self.out / STORE)  # rolls it back, so the old store is whole to the last
        publish(self.folder, self.out, RESULT)
        self.discard()
        return report

    def _begin(self, base: Path | None) -> Store:
        self.discard()
        self.folder.mkdir()
        repairs = self._copy(base) if base else []
        store = Store(self.folder / STORE, write=True)
        store.repairs += repairs
        return store

    def _copy(self, base: Path) -> list[str]:
        """Stage a migrated and repaired copy of a result's store, and return the repairs."""
        partial = self.folder / "partial"
        copy_store(base / STORE, partial)
        if (base / REPORT).exists():  # a migration may read it
            shutil.copyfile(base / REPORT, self.folder / REPORT)
        with closing(self._repaired(partial.name)) as store:
            fix_numbers(store)
            store.set_note(PLAN, None)
        partial.rename(self.folder / STORE)
        return store.repairs

    def _repaired(self, name: str) -> Store:
        return open_repaired(self.folder / name, lambda: back_up(self.out))


def refine_fully(server: Server, quiet: bool = False) -> None:
    """Take all planned steps, and commit now and then, so that an interruption costs little."""
    server.release_memory()
    commit_at = time.monotonic() + _COMMIT_PERIOD
    with progress("Refining", "step", server.steps_left, quiet) as bar:
        while server.refine():
            bar.total = bar.n + 1 + server.steps_left  # `best` repeats rounds
            bar.update()
            if (start := time.monotonic()) > commit_at:
                server.commit()
                commit_at = start + max(_COMMIT_PERIOD, (time.monotonic() - start) / _COMMIT_SHARE)
