"""The files that cells use: kernel sources with their headers, and data."""
