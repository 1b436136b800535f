"""What `qa wire` does to a log: check, show, compare, repair and redact."""
