"""The small obedient model: what it reads, what it refuses and what it answers."""
