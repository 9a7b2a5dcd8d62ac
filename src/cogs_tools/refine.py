"""`cogs refine`: more refinement of a result, from its folder alone, by one worker or several."""

import os
from contextlib import closing
from pathlib import Path

from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.kernels.threads import CORES
from cogs_core.settings import Settings
from cogs_server.export.folder import STORE
from cogs_server.export.report import Report
from cogs_server.map.store import Store
from cogs_server.refinement.process_group import join_process_group
from cogs_server.server import Server
from cogs_tools.run import untracked_robots
from cogs_tools.staging import StagingDirectory, refine_fully


def refine(result: Path | str, settings: Settings | None = None) -> Report:
    """Finish a result's refinement or, if it is finished, take it further."""
    staging, settings = StagingDirectory(Path(result)), settings or Settings()
    with join_process_group() as group:
        threads = settings.threads or max(CORES // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
        device, steps = set_up_device(settings.device, threads), settings.refinement.steps
        if len(set(group.share(device.type))) > 1:
            raise InputError("Some workers have a GPU and some have none. Pass --device to all.")
        if not group.is_rank_zero:
            group.share("planned")
            with closing(Store(staging.folder / STORE)) as store:
                server = Server(store, settings, device, group=group)
                server.plan(steps)
                refine_fully(server, quiet=True)
            group.share("published")
            return Report.read(staging.out)
        with staging.open(staging.out, resume=staging.exists()) as store:
            _require_a_map(staging, store)
            server = Server(store, settings, device, group=group)
            server.merge(final=True)
            if server.steps_left:
                server.plan(steps)
            else:
                server.refine_further(steps)
            group.share("planned")
            refine_fully(server)
            report = staging.finish(server, store)
        group.share("published")
        return report


def _require_a_map(staging: StagingDirectory, store: Store) -> None:
    if robots := untracked_robots(store):
        raise InputError(
            f"{staging.out} holds a run that has not tracked {', '.join(robots)} yet. "
            "Repeat its command with --resume."
        )
    if not store.keyframes():
        staging.discard()
        raise InputError(f"{staging.out} holds no keyframe. Name a result of `cogs run`.")
