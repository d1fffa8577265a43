"""From files to labelled manifests. No store."""
