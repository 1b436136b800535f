"""How qarig talks to an agent: a Python function or object, or a command."""
