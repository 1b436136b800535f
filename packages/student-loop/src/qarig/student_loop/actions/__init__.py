"""What people do in a chat, each judged on the page and in the prompt that the model is sent."""
