"""Holds a conversation with a chat that we have never seen."""
