"""The rules that turn manifests into groups, ranks and evidence levels. They need no store."""

# The version of the rules. It covers validation, limits, unit directions and ties, so a change to
# any of those needs a new name here.
RULES = "kistore-rules/1"
