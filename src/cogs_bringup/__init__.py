"""What the launch files decide, as plain functions."""
