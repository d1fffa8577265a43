"""Damage, made with LMDB directly or in a file's bytes, never through kistore."""

import gc
from pathlib import Path

import lmdb

import kistore

STORE = Path(".kistore")


def rows_of(table):
    gc.collect()
    with lmdb.open(str(STORE), max_dbs=64) as env, env.begin(env.open_db(table.encode())) as txn:
        return list(txn.cursor())


def replace_row(table, old_key, new_row):
    gc.collect()
    with lmdb.open(str(STORE), max_dbs=64) as env:
        db = env.open_db(table.encode())
        with env.begin(db, write=True) as txn:
            if old_key:
                assert txn.delete(old_key)
            if new_row:
                txn.put(*new_row)


def flipped(data, position, mask=1):
    changed = bytearray(data)
    changed[position] ^= mask
    return bytes(changed)


def reopened():
    return kistore.open(STORE)
