"""The checks of `qa wire contract`."""
