"""Spells the JSON Schemas of spec/schemas/ in the notation of shapes.js, in a fifth of the room."""

import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "spec/schemas"
SAFE_INTEGER = 2**53 - 1

# What spec/manifests.md demands of these members includes their schema, in a closed object.
MEMBERS = dict.fromkeys(("url", "homepage", "repository"), "HTTPS_URL") | {"observedAt": "INSTANT"}
NAMED_PATTERNS = {"^sha256:[0-9a-f]{64}$": "DIGEST", "^[a-z][a-z0-9_]*$": "TOKEN"}
SHORT_FORMS = {"all(INTEGER,atLeast(0))": "COUNT", "all(INTEGER,above(0))": "POSITIVE"}
# Shapes that recur are defined once, under these names.
RECURRING = {
    "LINE": "text(200)",
    "WORD": "text(100)",
    "PROSE": "text(500)",
    "ANY_TEXT": "nullable(TEXT)",
    "ANY_TEXTS": "nullable(list(TEXT))",
    "COMMIT": "matching(/^[0-9a-f]{40}$/)",
    "NAME": "all(LINE,matching(/^[a-z0-9][a-z0-9._-]*$/))",
    "SLUG": "all(WORD,matching(/^[a-z0-9][a-z0-9-]*$/))",
    "AMOUNT": "all(NUMBER,above(0))",
    "ERROR": "all(NUMBER,atLeast(0))",
}
PLAIN_TYPES = {"boolean": "BOOLEAN", "null": "NULL"}
BOUNDS = {"minimum": "atLeast", "exclusiveMinimum": "above", "maximum": "atMost"}
KEYWORDS = {
    *("$ref", "anyOf", "enum", "type", "title", "description", "default", "pattern", "maxLength"),
    *("items", "prefixItems", "minItems", "maxItems", "properties", "required", "propertyNames"),
    *("additionalProperties", *BOUNDS),
}


def schemas_script() -> str:
    """Return the script that defines the shape of each kind's `spec`, and that of a label."""
    definitions, versions = {}, {}
    for path in sorted(FOLDER.glob("*.schema.json")):
        found = json.loads(path.read_bytes())["$defs"]
        if manifest := found.pop("Manifest", None):
            (kind,), (version,) = (
                manifest["properties"][n]["enum"] for n in ("kind", "apiVersion")
            )
            versions.setdefault(version, []).append(kind)
        for name, schema in found.items():
            assert definitions.setdefault(name, schema) == schema, f"{name} has two meanings"
    speller = _Speller(definitions)
    script = f"const LABEL = {speller.definition('Label')};\nconst SPECS = {{\n"
    for version, kinds in versions.items():
        shapes = "".join(f"\t{kind}: {speller.definition(kind)},\n" for kind in kinds)
        script += f'"{version}": {{\n{shapes}}},\n'
    # Each goes in front, so taking the longest first puts a part before its whole.
    for name in sorted(definitions, key=lambda each: -len(speller.definition(each))):
        if script.count(shape := speller.definition(name)) > 1:
            script = f"const {name} = {shape};\n" + script.replace(shape, name)
    lines = ["// The schemas of spec/schemas/, spelled as shapes.", ""]
    for name, shape in RECURRING.items():
        lines.append(f"const {name} = {shape};")
        script = script.replace(shape, name)
    return "\n".join([*lines, script + "};\n"])


class _Speller:
    def __init__(self, definitions):
        self.definitions = definitions

    def definition(self, name):
        shape = self.shape(self.definitions[name])
        has_rule = name in ("Axis", "Argument", "Latency", "Support")
        return f"all({shape}, RULES.{name})" if has_rule else shape

    def shape(self, schema):
        assert schema.keys() <= KEYWORDS, f"shapes.js has no {schema.keys() - KEYWORDS}"
        if "$ref" in schema:
            return self.definition(schema["$ref"].rpartition("/")[2])
        if "enum" in schema:
            return _call("oneOf", *map(json.dumps, schema["enum"]))
        if "anyOf" in schema:
            first, *others = map(self.shape, schema["anyOf"])
            return f"nullable({first})" if others == ["NULL"] else _call("anyOf", first, *others)
        match schema.get("type", "string"):
            # A duration may be text in a manifest, but is an integer in the normal form of a log.
            case "integer" | ["integer", "string"]:
                return _number("INTEGER", schema)
            case "number":
                return _number("NUMBER", schema)
            case "string":
                return _text(schema)
            case "array":
                return self.list(schema)
            case "object":
                return self.object(schema)
            case other:
                return PLAIN_TYPES[other]

    def list(self, schema):
        (item,) = {self.shape(each) for each in schema.get("prefixItems") or [schema["items"]]}
        limits = [schema.get("minItems", 0), schema.get("maxItems")]
        while limits and not limits[-1]:
            limits.pop()
        return _call("list", item, *map(str, limits))

    def object(self, schema):
        if "properties" not in schema:
            names = self.shape(schema.get("propertyNames", {}))
            return _call("map", names, self.shape(schema["additionalProperties"]))
        is_closed = schema.get("additionalProperties") is False
        required, optional = [], []
        for name, member in schema["properties"].items():
            shape = self.shape(member)
            if is_closed and name in MEMBERS and member.get("type") == "string":
                assert name == "observedAt" or shape == "text(2000)", name
                shape = MEMBERS[name]
            (required if name in schema["required"] else optional).append(f"{name}:{shape}")
        parts = [required, optional] if optional else [required]
        return _call(
            "object" if is_closed else "openObject", *(f"{{{','.join(p)}}}" for p in parts)
        )


def _call(name, *arguments):
    return f"{name}({','.join(arguments)})"


def _all(shapes):
    spelled = _call("all", *shapes) if len(shapes) > 1 else shapes[0]
    return SHORT_FORMS.get(spelled, spelled)


def _number(kind, schema):
    bounds = [(rule, schema[word]) for word, rule in BOUNDS.items() if word in schema]
    return _all([kind, *(f"{rule}({n})" for rule, n in bounds if abs(n) != SAFE_INTEGER)])


def _text(schema):
    shapes = [f"text({schema['maxLength']})"] if "maxLength" in schema else []
    if pattern := schema.get("pattern"):
        escaped = pattern.replace("/", r"\/")
        shapes.append(NAMED_PATTERNS.get(pattern, f"matching(/{escaped}/)"))
    return _all(shapes or ["TEXT"])
