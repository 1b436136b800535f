"""The checks of `qa offload`."""
