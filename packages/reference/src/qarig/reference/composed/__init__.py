"""The reference kernel again, with qarig's packages as its provider, its tools and its export."""
