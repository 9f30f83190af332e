"""What a config key is, and how the text that users write for it is read."""
