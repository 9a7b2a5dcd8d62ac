"""What robots send, and its bytes. docs/formats.md describes them."""
