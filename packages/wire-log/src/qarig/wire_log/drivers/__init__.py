"""How the checks call a store."""
