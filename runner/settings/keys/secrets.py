"""Tells which variables look like credentials, so that none is stored or shown unasked."""

import re

# Parts of a name, wherever they stand. Intel's NEOReadDebugKeys is a switch.
NAME_PARTS = re.compile("(?i)(?<!debug)KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTH|COOKIE")
# Whole words of a name: as parts, they would also match PATH and DURING.
NAME_WORDS = {"PW", "PAT", "CRED", "CREDS", "LOGIN", "LICENSE", "SESSION"}
NAME_WORDS |= {"URI", "URL", "DSN", "PROXY"}
WORD_ENDS = re.compile(r"(?<!BY)(?<!MULTI)PASS$|PWD$")  # as in PGPASS
ADDRESS = re.compile(r"://|[^\s:@]+:[^\s:@]+@")
RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{24}")
SWITCH = re.compile(r"(?i).{0,3}|true|false|none|null")


def has_secret_name(name: str) -> bool:
    words = {word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    return bool(NAME_PARTS.search(name) or words & NAME_WORDS or any(map(WORD_ENDS.search, words)))


def looks_secret(name: str, value: str) -> bool:
    is_token = not value.startswith("/") and RANDOM_RUN.search(value)
    return has_secret_name(name) or bool(ADDRESS.search(value) or is_token)


def is_worth_hiding(value: str) -> bool:
    """Not so for a value such as 1 or true, which would also be hidden wherever else it stands."""
    return not SWITCH.fullmatch(value)
