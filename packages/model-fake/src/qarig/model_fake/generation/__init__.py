"""What stands in for the model: reads a request, refuses a bad one, and writes the answer."""
