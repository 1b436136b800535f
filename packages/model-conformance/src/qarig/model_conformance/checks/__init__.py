"""The checks, by what they are run against."""
