"""What a kernel's text says. `source.read` is the one reader, and sees what the compiler will."""
