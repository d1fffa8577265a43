"""Writes and checks receipts, rank proofs and evidence of misconduct.

Checking one takes only a key: no store, no network and no LMDB.
"""
