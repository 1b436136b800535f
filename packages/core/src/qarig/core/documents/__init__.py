"""The TOML and JSON files that users write."""
