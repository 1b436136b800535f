"""Healthy chat apps that are built in unusual ways. No check may report them."""
