"""The runtime that moves slow calls to the background."""
