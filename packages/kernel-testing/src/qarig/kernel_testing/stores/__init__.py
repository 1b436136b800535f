"""Clean PostgreSQL databases for tests."""
