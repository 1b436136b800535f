"""The checks of `qa agent`."""
