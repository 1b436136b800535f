"""Runs in the agent's own Python, which may lack qarig: standard library and relative imports."""
