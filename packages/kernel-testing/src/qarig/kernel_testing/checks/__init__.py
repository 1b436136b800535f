"""The checks of `qa kernel`, one file for each group of ids."""
