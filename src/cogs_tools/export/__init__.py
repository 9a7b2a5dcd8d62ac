"""`cogs export`: a map in the forms that other programs read."""

from collections.abc import Callable
from pathlib import Path

from cogs_core.errors import InputError
from cogs_server.export.folder import is_partly_replaced, refuse_to_overwrite, replacing
from cogs_server.export.ply import write_ply
from cogs_tools.export.colmap import write_colmap
from cogs_tools.export.mesh import write_mesh
from cogs_tools.export.occupancy import write_occupancy
from cogs_tools.export.points import write_points
from cogs_tools.export.splat import write_splat
from cogs_tools.export.video import write_video
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions, Format

# Each writer, and the endings that its file may have.
_WRITERS: dict[Format, tuple[Callable[[Map, Path, ExportOptions], None], tuple[str, ...]]] = {
    "ply": (lambda map_, path, _: write_ply(path, map_.gaussians), (".ply",)),
    "splat": (write_splat, (".splat",)),
    "points": (write_points, (".ply",)),
    "mesh": (write_mesh, (".ply", ".obj", ".glb")),
    "occupancy": (write_occupancy, (".yaml",)),
    "colmap": (write_colmap, ()),
    "video": (write_video, (".mp4",)),
}
_COLMAP = "images", "sparse"


def export(
    map_: Map, form: Format, out: Path, options: ExportOptions, overwrite: bool = False
) -> None:
    """Write to `out`, which is a folder for `colmap` and otherwise a file."""
    write, endings = _WRITERS[form]
    if endings and (out.suffix not in endings or out.is_dir()):
        raise InputError(
            f"{out} cannot hold {form}. Name a file that ends in {' or '.join(endings)}."
        )
    folder, names = (out.parent, [out.name]) if endings else (out, list(_COLMAP))
    if form == "occupancy":
        names.append(f"{out.stem}.pgm")
    if not (overwrite or is_partly_replaced(folder, names)):
        refuse_to_overwrite(folder, names)
    with replacing(folder, names) as staging:
        write(map_, staging / out.name if endings else staging, options)
