"""The `cogs` command: recordings in; results, renders and scores out."""
