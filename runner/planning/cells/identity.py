"""Which settings apply to a cell, and the identity that follows from them."""

import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from runner import backends, protocols, strategies
from runner.planning.cells.schema import FIELDS, OUTSIDE_SETTINGS, SECTIONS, CellConfig
from runner.protocols import PROTOCOLS
from runner.settings.keys import trees
from runner.settings.keys.reading import read, to_plain
from runner.settings.keys.trees import Tree

ID_DIGITS = 16
DEVICE_CHOICE = ("device.name", "device.match", "device.index")
# Keys that count in an id only where they differ from these defaults.
ADDED = {key: field.default for key, field in FIELDS.items() if field.rules.get("added")}


def ignored_keys(config: CellConfig) -> list[str]:
    protocol = PROTOCOLS[config.protocol.name]
    ignored = [*protocol.keys_without_effect(config), *backends.SPECS[config.backend].unused_keys]
    ignored += [section.key for section in SECTIONS if section is not protocol.section]
    in_use = (
        None if "dispatch" in protocol.unused_keys else strategies.named(config.dispatch).section
    )
    ignored += [section for section in strategies.SECTIONS if section != in_use]
    if not protocol.has_host_loop:
        ignored += strategies.LOOP_KEYS
    if config.sync.name != "flush":
        ignored.append("sync.window")
    if config.sync.name not in ("finish", "flush", "event"):
        ignored.append("sync.wait")
    if not backends.SPECS[config.backend].has_eventless_commands:
        ignored.append("queue.events")
    if not config.idle_us:
        ignored.append("idle_mode")
    if not protocol.kernels_key:
        ignored.append("kernels")
    if config.memory == "host_ptr" and "memory" not in ignored:  # whose buffers lie on the host
        return [key for key in ignored if key != "host_offset"]
    return ignored


@functools.cache
def _added_for(protocol: str) -> dict[str, Any]:
    """With the older keys that this protocol has taken up."""
    taken_up = protocols.named(protocol).added_keys
    return ADDED | {
        key: field.default for key, field in FIELDS.items() if key.partition(".")[0] in taken_up
    }


def settings_of(plain: Tree, ignored: list[str]) -> Tree:
    """What is stored of a cell, and hashed for its id: the keys that say what is measured."""
    added = _added_for(plain["protocol"]["name"]).items()
    unchanged = (key for key, default in added if trees.get(plain, key) == default)
    for key in (*OUTSIDE_SETTINGS, *DEVICE_CHOICE, *ignored, *unchanged):
        plain = trees.without(plain, key)
    return {name: value for name, value in plain.items() if value != {}}


def with_added_defaults(settings: Tree) -> Tree:
    """With the keys that `settings_of` left out for being at their defaults."""
    ignored = ignored_keys(read(CellConfig, settings))
    for key, default in _added_for(settings["protocol"]["name"]).items():
        if default is not None and not any(trees.within(key, other) for other in ignored):
            settings = trees.merge(trees.nest(key, default), settings)
    return settings


def settings_with(settings: Tree, changes: Mapping[str, object]) -> Tree:
    """Of the cell that differs in these keys, none of which may reach its kernels or its loop."""
    for key, value in changes.items():
        settings = trees.put(settings, key, value)
    config = read(CellConfig, settings)
    return settings_of(to_plain(config), ignored_keys(config))


def work_settings(settings: Tree) -> Tree:
    """Equal for cells that compute the same from the same data, however they drive it."""
    section = protocols.named(settings["protocol"]["name"]).section
    keys = "protocol", "kernel", "kernels", section.key if section else ""
    return trees.without({key: settings[key] for key in keys if key in settings}, "kernel.via")


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def cell_id(settings: Tree) -> str:
    return id_of_text(canonical(settings))


def id_of_text(canonical_settings: str) -> str:
    return hashlib.sha256(canonical_settings.encode()).hexdigest()[:ID_DIGITS]
