"""The suite behind `qa plugins check`, and the gate."""
