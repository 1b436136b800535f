"""An agent for `adk web`. Its Gemini client finds the fake model through the environment."""

from google.adk import Agent

root_agent = Agent(name="helper", model="gemini-2.5-flash", instruction="Help with Python.")
