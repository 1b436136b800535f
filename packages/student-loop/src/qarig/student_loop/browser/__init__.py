"""Chromium, what it may reach, and what it sees."""
