"""Progress bars, all alike."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item] | None, title: str, unit: str, total: int) -> "tqdm[Item]":
    """Draw on the terminal; in a log file, the bar is left out."""
    return tqdm(items, title, total, unit=unit, disable=None, dynamic_ncols=True)  # type: ignore[arg-type]
