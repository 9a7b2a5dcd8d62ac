"""Progress bars, all alike."""

from typing import Never

from tqdm import tqdm


def progress(title: str, unit: str, total: int, quiet: bool = False) -> "tqdm[Never]":
    """Draw on the terminal; in a log file, the bar is left out."""
    return tqdm(desc=title, total=total, unit=unit, disable=quiet or None, dynamic_ncols=True)
