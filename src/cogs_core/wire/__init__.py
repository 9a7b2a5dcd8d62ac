"""The messages that robots send, and their encoding. docs/formats.md describes them."""
