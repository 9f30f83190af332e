"""Writes YAML as people do, with small things on one line."""

import math

import yaml


def flow(value: object) -> str:
    """On one line, and in quotes where YAML needs them."""
    text = yaml.safe_dump(
        [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip()[1:-1]
