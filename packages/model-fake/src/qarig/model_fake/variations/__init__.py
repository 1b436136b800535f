"""Changes to a healthy response: defects that real servers have shipped, and valid forms."""
