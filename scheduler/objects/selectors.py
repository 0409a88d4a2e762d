"""Selectors: as the API spells them, and in one hashable form that can key a cache."""

import re
from collections.abc import Mapping
from typing import Self

from scheduler.objects.meta import Part
from scheduler.objects.names import is_label_value, is_qualified

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_MOST_SPLIT = 8  # requirements in a selector that is written as a difference


def _integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and abs(int(text)) < 2**63 else None


class Requirement(Part, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or None for a missing label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                number, bound = _integer(value), _integer(self.values[0])
                if number is not None and bound is not None:
                    return number > bound if self.operator == "Gt" else number < bound
        return False


class Selector(Part, frozen=True, cache_hash=True):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> Self:
        return cls(tuple([Requirement(key, "In", (value,)) for key, value in labels.items()]))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # a third of the time of all()
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def as_difference(self) -> "tuple[Selector, Selector] | None":
        """For one that only excludes: a wider selector, which many share, and what to leave out.

        An index needs a value that is required. Such a selector has none, but its second part has.
        """
        operators = [each.operator for each in self.requirements]
        if "In" in operators or "NotIn" not in operators or len(operators) > _MOST_SPLIT:
            return None
        last = [each for each in self.requirements if each.operator == "NotIn"][-1]
        others = tuple([each for each in self.requirements if each != last])
        return Selector(others), Selector((*others, Requirement(last.key, "In", last.values)))

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In", ()),))


class LabelSelector(Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


def compiled(selector: LabelSelector | None) -> Selector:
    """A null selector matches nothing, an empty one everything."""
    if selector is None:
        return NOTHING
    labels = Selector.of(selector.match_labels)
    expressions = selector.match_expressions
    return Selector(labels.requirements + expressions) if expressions else labels


class NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def check(self) -> None:
        """Raises ValueError. For a term from a file, which no API server has checked."""
        for each in self.match_expressions:
            if not is_qualified(each.key) or not all(map(is_label_value, each.values)):
                raise ValueError(f"the key {each.key!r} or a value of it is not a valid label")
            if not _is_complete(each):
                raise ValueError(
                    f"{each.key} needs the operator In or NotIn with values, "
                    "Exists or DoesNotExist with none, or Gt or Lt with one integer"
                )
        for each in self.match_fields:
            shape = each.key, each.operator in ("In", "NotIn"), len(each.values)
            if shape != ("metadata.name", True, 1):
                raise ValueError("matchFields takes metadata.name, In or NotIn, and one value")


def _is_complete(requirement: Requirement) -> bool:
    operator, values = requirement.operator, requirement.values
    if operator in ("Gt", "Lt"):
        return len(values) == 1 and _integer(values[0]) is not None
    return operator in (("In", "NotIn") if values else ("Exists", "DoesNotExist"))


class NodeSelector(Part, frozen=True):
    """Terms of which any one must hold."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None
