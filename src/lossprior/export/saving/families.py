"""A family: a built-in one by its name, and a user's own by its log-density."""

from typing import Any

from lossprior.catalogue.builtin import BUILT_IN
from lossprior.catalogue.composite.kinds import composed
from lossprior.catalogue.family import Family
from lossprior.catalogue.family import declared as whole
from lossprior.catalogue.form import Form
from lossprior.catalogue.partitions.intervals import Intervals
from lossprior.catalogue.vector import Categorical, MultivariateNormal
from lossprior.export.saving.entry import Entry, Json, present, written

_CHOSEN = "by the events"


def write_family(family: Form | Categorical | MultivariateNormal) -> Json:
    """Return a family, with what is fixed or held to a range."""
    if isinstance(family, Categorical):
        return present(name=family.name, categories=family.categories)
    if isinstance(family, MultivariateNormal):
        return present(name=family.name, dimension=family.dimension)
    declared, saved = family.declaration, present(name=family.name)
    if recipe := declared.recipe:
        parts = {each.label: write_family(whole(each.declaration)) for each in recipe.parts}
        saved |= present(composite=recipe.kind, parts=parts)
    elif isinstance(intervals := declared.partition, Intervals):
        saved["cuts"] = _CHOSEN if intervals.is_chosen else list(intervals.cuts)
    elif not declared.partition and BUILT_IN.get(family.name) != declared:
        saved |= present(
            log_density=declared.log_density,
            parameters={name: written(ends) for name, ends in declared.parameters.items()},
            support=[end if isinstance(end, str) else written(end) for end in declared.support],
            discrete=declared.discrete,
            location=declared.location,
            cdf=declared.cdf,
        )
    # Default ranges too, so that the prior stays the same if a default changes.
    ranges = {name: written(ends) for name, ends in family.ranges.items()}
    return saved | present(fixed=dict(family.fixed) or None, ranges=ranges or None)


def read_family(entry: Entry) -> Any:
    """Return the family, checked as if the user had just declared it."""
    family: Any = entry["name"].text()
    settings = present(
        categories=entry.get("categories", Entry.labels),
        dimension=entry.get("dimension", Entry.count),
    )
    settings |= entry.get("ranges", lambda each: each.members(Entry.pair), {})
    settings |= entry.get("fixed", lambda each: each.members(Entry.number), {})
    with entry.checking():
        if "composite" in entry:
            family = composed(entry["composite"].text(), entry["parts"].members(read_family))
        elif "cuts" in entry:
            cuts = entry["cuts"]
            family = Intervals.read(None if cuts.value == _CHOSEN else cuts.numbers()).family
        elif "log_density" in entry:
            family = Family(
                family,
                entry["log_density"].text(),
                entry["parameters"].members(Entry.pair),
                tuple(entry["support"].labels()),
                entry.get("location", Entry.text),
                entry.get("cdf", Entry.text),
                entry.get("discrete", Entry.flag, False),
            )
        return family if family == "ordinal" else entry.package.family(family, **settings)
