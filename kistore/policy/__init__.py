"""The rules that turn manifests into groups, ranks and evidence levels. They need no store."""

# A version of the rules covers validation, limits, unit directions and ties, so a change to any of
# those needs a new name here. Seals are audited under the version that they name.
RULES_1, RULES_2 = KNOWN_RULES = ("kistore-rules/1", "kistore-rules/2")
