"""A small general chat app, with a list of chats: the home of the loop's defects of use."""
