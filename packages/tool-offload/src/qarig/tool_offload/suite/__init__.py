"""`qa offload`: checks any runtime for background tools, and any bus."""
