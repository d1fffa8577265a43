"""`export`: runs as manifests, a submission bundle, or a table."""
