"""The vendors' wire formats. A dialect only parses and renders."""
