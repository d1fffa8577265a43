"""Tests runs against filters, by the facets of their manifests."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import InputError
from ..manifests.kinds import Run
from ..manifests.serving import ServingRun
from ..policy.corrections import corrected_standing
from ..policy.facets import searched_facets_of
from ..policy.groups import comparison_key, standing_of
from ..policy.levels import evidence_level
from ..policy.names import plain_name
from ..storage.manifests import names_of, upstream_ids
from .context import contestant, linked, operation_or_model, spec_of
from .filters import NAME_FACETS, Filter
from .snapshot import Snapshot, StoredManifest
from .titles import group_title


class _RunFacets(NamedTuple):
    """The facets of the run that is being tested, and those of its manifests as far as needed."""

    number: int
    own: dict[str, list[str]]
    related: dict[object, list[dict[str, list[str]]]]


class FilterMatcher:
    """Tests runs against filters, and caches the facets of the manifests that runs share."""

    def __init__(self, view: Snapshot) -> None:
        self._view = view
        self._facets = functools.lru_cache(maxsize=4096)(self._read_facets)
        self._latest = _RunFacets(-1, {}, {})

    def holds(self, wanted: Filter, run: StoredManifest) -> bool:
        """Whether a run passes a filter. Each call uses up one of the view's `filter_budget`."""
        return self._passes_any(wanted.tests, run) != wanted.negated

    def holds_for_group(self, wanted: Filter, sample: StoredManifest) -> bool | None:
        """Whether all runs of this run's group pass a filter, or None if they may differ."""
        shared = [each for each in wanted.tests if each.reads_the_group]
        if shared and self._passes_any(shared, sample):
            return not wanted.negated
        return wanted.negated if wanted.is_about_groups else None

    def _passes_any(self, tests: Iterable[Filter], run: StoredManifest) -> bool:
        self._view.filter_budget -= 1
        if self._view.filter_budget < 0:
            hint = "name an operation, or clone the store and search there"
            raise InputError("this search would read too many runs", hint=hint)
        return any(any(map(each.matches, self.values(each, run))) for each in tests)

    def values(self, wanted: Filter, held: StoredManifest) -> Iterator[str]:
        """Yield a run's values for a filter's facet, including those of related manifests."""
        view, run, digest = self._view, held.run, held.manifest.digest
        match wanted.facet:
            case "day":
                yield run.observed_at
            case "trust":
                yield evidence_level(view, digest, run)
            case "correction":
                yield from map(str.lower, corrected_standing(view, digest, run).reasons)
            case "log":
                yield from (key.name.lower() for key in view.holders(digest))
            case "group":
                ids = standing_of(run).group, comparison_key(run, view.find_spec)
                yield from (each.hex() for each in ids if each)
            case "heading":
                yield plain_name(str(group_title(view, standing_of(run).group)))
            case facet:
                if self._latest.number != held.number:
                    self._latest = _RunFacets(held.number, self.facets_of(held), {})
                known = self._latest
                if not _ignores_own_names(wanted, held):
                    yield from known.own.get(facet, ())
                level = facet if facet == "scenario" else wanted.reads_the_group
                if level not in known.related:
                    related = filter(None, self._related_manifests(wanted, run))
                    known.related[level] = [self._facets(each.number) for each in related]
                for facets in known.related[level]:
                    yield from facets.get(facet, ())

    @staticmethod
    def facets_of(held: StoredManifest) -> dict[str, list[str]]:
        """Return the values of a manifest's own facets, and the ids by which it is known."""
        spec, label = held.manifest.spec, held.label
        found = {
            "alias": names_of(spec, label),
            "id": [held.manifest.digest.hex(), *upstream_ids(label)],
        }
        for facet, value in searched_facets_of(spec, label):
            found.setdefault(facet, []).append(value)
        return found

    def _related_manifests(self, wanted: Filter, run: Run) -> Iterable[StoredManifest | None]:
        """Return the manifests from which a run inherits its values for a filter's facet."""
        view = self._view
        if wanted.facet == "scenario":
            return [linked(view, run, "workload")]
        if wanted.reads_the_group:
            roles = ("workload", "environment", "protocol")
            return *(linked(view, run, role) for role in roles), operation_or_model(view, run)
        software = contestant(view, run)
        return software, linked(view, spec_of(software), "stack")

    def _read_facets(self, number: int) -> dict[str, list[str]]:
        return self.facets_of(self._view.held(number))


def _ignores_own_names(wanted: Filter, held: StoredManifest) -> bool:
    """Whether a filter asks for a group's names, so that this run's own names do not count.

    A serving run names its group's hardware itself.
    """
    if not (wanted.of_group and wanted.facet in NAME_FACETS):
        return False
    return wanted.facet != "name" or not isinstance(held.run, ServingRun) or bool(held.label.page)
