"""The host's side of a worker: its process, its limits and its restarts."""
