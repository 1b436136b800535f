"""What the checks are given, and how the agent is started."""
