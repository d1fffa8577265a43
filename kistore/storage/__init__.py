"""The store on disk: tables, transactions, keys, and the one write path."""
