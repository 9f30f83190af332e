"""A user's YAML file, written anew so that it can be handed to someone else.

It may hold credentials that no cell has, and that the run's mask therefore does not know: in a
comment, or in a value that the command overrode. So comments go, and values are judged by name.
"""

import re
from collections.abc import Callable, Collection, Iterator

import yaml

from runner.analysis.masking import Mask
from runner.planning.interpolation import references
from runner.settings.keys.secrets import has_secret_name, is_worth_hiding, looks_secret

LOCAL_KEYS = ("output", "launcher")  # they name folders and hosts that a reader does not have
HIDDEN = "(hidden)"
PACKAGE = re.compile(r"^[# \t]*@package\s+\S+", re.M)
ONLY_A_REFERENCE = re.compile(r"\$\{[^,{}]*\}")
# What may stand before the name of a user's own key. The rest are such as a kernel's `NUM_KEYS`.
SWEEP_PREFIX = re.compile(r"^(hydra\.sweeper\.params|sweep\.(cases|exclude)(\.when)?)\.")
VERBATIM = re.compile(r"(label|question)$|(hydra\.)?(job\.)?env(_set)?\.")
HYDRA_FOLDER = re.compile(r"(hydra\.)?(run|sweep)\.dir")  # a file in hydra/ has no prefix


def is_local(key: str) -> bool:
    return key.lstrip("+~").partition(".")[0] in LOCAL_KEYS


def portable_folder(folder: str) -> str:
    """Without an absolute start. Its ${...} stay, since a variable must be referred to."""
    return re.sub(r"""^(['"]?)[/~][^$'"]*""", r"\1outputs/", folder)


def _scalars(node: yaml.Node | None, key: str = "") -> Iterator[tuple[str, yaml.ScalarNode]]:
    """Each value, with its key as an override would spell it."""
    if isinstance(node, yaml.ScalarNode):
        yield SWEEP_PREFIX.sub("", key), node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _scalars(item, key)
    elif isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            yield from _scalars(value, f"{key}.{str(name.value).lstrip('+')}".lstrip("."))


def _is_secret(key: str, value: str) -> bool:
    section, _, name = key.rpartition(".")
    if section.rpartition(".")[2] in ("env", "env_set"):
        return looks_secret(name, value)
    return not section and has_secret_name(name)


def secret_parts(texts: Collection[str]) -> set[str]:
    """The keys that the secrets in these files are put together from."""
    scalars = [pair for text in texts for pair in _scalars(yaml.compose(text, yaml.SafeLoader))]
    parts: set[str] = set()
    while True:
        secrets = (n.value for key, n in scalars if key in parts or _is_secret(key, n.value))
        if (referenced := references(" ".join(secrets))) <= parts:
            return parts
        parts |= referenced


def portable_yaml(
    text: str, mask: Mask, secret_keys: Collection[str], with_new_paths: Callable[[str], str]
) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):
        return ""
    root.value = [(name, value) for name, value in root.value if not is_local(str(name.value))]
    for key, node in _scalars(root):
        value = mask.text(node.value)
        if key.startswith("defaults.") and key.endswith(("/launcher", " launcher", ".launcher")):
            value = value if value == "basic" else "local"  # the first is Hydra's launcher
        elif HYDRA_FOLDER.fullmatch(key):
            value = portable_folder(value)
        elif key in secret_keys or _is_secret(key, node.value):
            is_telling = is_worth_hiding(value) and not ONLY_A_REFERENCE.fullmatch(value)
            value = HIDDEN if is_telling else value
        elif not VERBATIM.match(key):
            value = with_new_paths(value)
        if value != node.value:
            node.value, node.tag = value, yaml.SafeLoader.DEFAULT_SCALAR_TAG
    header = "".join(f"{line}\n" for line in PACKAGE.findall(text))
    return header + str(yaml.serialize(root, allow_unicode=True, width=100))
