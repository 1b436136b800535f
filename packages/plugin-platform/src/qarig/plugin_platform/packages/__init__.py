"""Plugin packages on disk. Nothing here imports plugin code."""
