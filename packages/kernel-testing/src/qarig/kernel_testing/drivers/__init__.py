"""A driver says how one kind of server is spoken to, and what it promises."""
