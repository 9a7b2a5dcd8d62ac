"""Frame-to-model tracking by dense G-ICP and photometric alignment."""
