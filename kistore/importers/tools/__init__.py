"""Importers of benchmark tools' result files. The table in `importers/formats.py` lists them."""
