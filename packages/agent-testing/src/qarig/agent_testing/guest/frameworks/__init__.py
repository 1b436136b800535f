"""Each makes a conversation of a copy of one framework's agent, with only the probe tools."""
