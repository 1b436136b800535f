import signal

# A job in a shell's background ignores SIGINT and hands that on, which the Ctrl-C tests cannot use.
signal.signal(signal.SIGINT, signal.default_int_handler)
