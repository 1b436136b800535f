"""The report of a run, and its forms: JSON, JUnit XML, HTML and the terminal."""
