"""The methods that a plugin may call on its host."""
