"""What the checks of `qa kernel` are given, and how the server under test is started."""
