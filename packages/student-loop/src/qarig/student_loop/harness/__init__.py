"""Starts the app and the browser, plays the journey, and gives the checks what was seen."""
