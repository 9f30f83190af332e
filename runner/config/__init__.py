"""From YAML and overrides to validated cells."""
