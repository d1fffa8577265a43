"""How many faults a test makes: a seeded share, or with KISTORE_FAULTS=long the full count."""

import os

LONG = os.environ.get("KISTORE_FAULTS") == "long"


def amount(*, quick, long):
    return long if LONG else quick
