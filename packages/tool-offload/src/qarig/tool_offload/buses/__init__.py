"""Where tasks are registered and their results wait: in memory, or in PostgreSQL."""
