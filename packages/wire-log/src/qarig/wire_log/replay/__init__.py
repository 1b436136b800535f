"""Turns records into the messages that a model would be sent. Does no I/O."""
