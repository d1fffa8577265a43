"""Comparing the answers of today with those that a release gave."""


def as_far_as(old, new):
    """`new`, without the fields that `old` did not have."""
    if isinstance(old, dict):
        return {name: as_far_as(value, new.get(name)) for name, value in old.items()}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new
