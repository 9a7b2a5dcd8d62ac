"""Running `cogs` in the tests' own process."""

import sys

import pytest

from cogs_tools.cli import main


def cogs(*arguments):
    """Return the command's error message, or None."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:  # noqa: PT012
        patch.setattr(sys, "argv", ["cogs", *map(str, arguments)])
        main()
    return stop.value.code or None
