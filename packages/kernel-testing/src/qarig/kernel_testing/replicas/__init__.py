"""Several processes of one server, and the faults that can befall each."""
