"""The pose graphs: a robust one over submaps, then a fine one over keyframes."""
