"""The optional parts of the install."""

from importlib import import_module
from typing import Any

from cogs_core.errors import InputError


def require(module: str, extra: str, also: str = "") -> Any:
    """Import a module that an extra brings, or say how to get it."""
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise InputError(
            f"Cannot import {module}: {error}. Install the `{extra}` extra{also} (docs/install.md)."
        ) from None
