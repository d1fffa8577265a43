"""Read files and Python values into labelled manifests. Nothing here touches a store."""
