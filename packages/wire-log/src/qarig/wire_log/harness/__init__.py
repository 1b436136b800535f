"""What the checks of `qa wire contract` are given."""
