"""Finding where keyframes see the same place: retrieve, match, verify, and agree."""
