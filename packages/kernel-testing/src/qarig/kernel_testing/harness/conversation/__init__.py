"""One user's conversation: the calls to the server, the model's script, and the record."""
