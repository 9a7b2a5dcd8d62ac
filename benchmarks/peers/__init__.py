"""What Co-GS is timed against."""
