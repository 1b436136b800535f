"""A Python tutor: the app that `qa loop` plays through when it is given no other."""
