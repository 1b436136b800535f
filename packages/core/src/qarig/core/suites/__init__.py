"""What a suite declares. Nothing here starts a target."""
