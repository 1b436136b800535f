"""Attaches the runtime to a framework's agent. Each module needs its extra."""
