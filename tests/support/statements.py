"""Three runs of one group, and authors who sign statements about them."""

import kistore
from kistore import Author

from .build import run

CLAIM, SECOND, THIRD = run(1000), run(2000), run(3000)


def author(name, store=None):
    return Author(kistore.keygen(name), store=store)


def ranks(store):
    return {row.value: row.rank for row in store.rank("run-1000")}
