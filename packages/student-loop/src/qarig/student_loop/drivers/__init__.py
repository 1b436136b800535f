"""What is known of particular apps: the common chat frameworks, and the tutor's API."""
