"""What runs inside a worker. It imports little, so that a worker starts quickly."""
