"""What a run may reach and write."""
