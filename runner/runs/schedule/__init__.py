"""Hands a sweep's rounds to hosts, and keeps what comes back."""
