"""The rules that turn manifests into groups, ranks and evidence levels. No storage."""

# Names validation, limits, unit directions and ties together. Changing any needs a new name.
RULES = "kistore-rules/1"
