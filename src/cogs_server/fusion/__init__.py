"""Fitting submaps into one map, so that each surface is there once."""
