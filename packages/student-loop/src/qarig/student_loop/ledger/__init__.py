"""The record of repair attempts."""
