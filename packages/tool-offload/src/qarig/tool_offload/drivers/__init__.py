"""What puts a runtime under the checks."""
