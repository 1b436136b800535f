"""The contract that any append store can be run through."""
