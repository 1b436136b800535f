"""What the checks are given, and how each kind of target is opened."""
