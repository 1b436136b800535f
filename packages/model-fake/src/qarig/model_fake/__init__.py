"""A scriptable model server that the official SDKs take for the real one."""
