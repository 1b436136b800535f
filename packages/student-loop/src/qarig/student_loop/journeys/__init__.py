"""What a student does: the built-in journeys, and those that users write."""
