"""The append log, and the storages under it."""
