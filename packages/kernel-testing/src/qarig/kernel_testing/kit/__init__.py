"""What a hand-written test of a kernel needs: a config, a server, a client and its steps."""
