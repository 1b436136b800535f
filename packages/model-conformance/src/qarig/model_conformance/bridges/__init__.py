"""Puts a framework's model under the adapter checks. Each bridge needs its extra."""
