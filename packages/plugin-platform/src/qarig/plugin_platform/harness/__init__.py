"""Runs each package once, and gives the checks what happened."""
