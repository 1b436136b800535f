"""`qa kernel`: the rig that the checks run on."""
