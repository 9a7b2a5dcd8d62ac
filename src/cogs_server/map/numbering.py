"""The components' numbers. Component 0 is the top of a result folder, and the live `map`.

The store lists the origins, the keyframes that fix the frames, of components whose numbers are
fixed. Those come first, and the others follow by size.
"""

from collections.abc import Collection, Sequence

from cogs_server.map.store import Store

_SUBJECT = "numbered origins"


def fixed_origins(store: Store) -> list[int]:
    return list(store.note(_SUBJECT) or [])


def set_fixed_origins(store: Store, origins: list[int]) -> None:
    store.set_note(_SUBJECT, origins)


def choose_origin(keyframes: Collection[int], fixed: Sequence[int]) -> int:
    """Return a component's origin: the lowest-numbered fixed one in it, or its first keyframe."""
    return next((origin for origin in fixed if origin in keyframes), min(keyframes))
