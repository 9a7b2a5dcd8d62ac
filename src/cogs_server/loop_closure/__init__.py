"""Loop closure: place recognition, feature matching, geometric verification and map merging."""
