"""Many plugins: their records, routes, tasks and admin API."""
