"""From a camera's stamps and images to what tracking takes."""
