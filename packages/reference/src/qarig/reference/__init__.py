"""The built-in targets: an agent server, a tutor app and example plugins."""
