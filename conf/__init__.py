"""The built-in configs, installed as runner.conf."""
