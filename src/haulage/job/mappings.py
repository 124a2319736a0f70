"""Rules of the form old=new. The first that matches is applied, and it matches a whole name in any letter case."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

_RULE = re.compile(r"(?:'[^'\n]*'|[^;\r\n])+")
_SIDES = re.compile(r"((?:'[^']*'|[^=])*)=(.*)")
_VARIABLE = re.compile(r"\{(alias|db|schema|table|column)\}|\*", re.IGNORECASE)
_MAX_STARS = 4  # each one multiplies the time that a failed match takes


def wildcard(pattern: str) -> re.Pattern[str]:
    pieces = re.split(r"\*+", pattern)
    if len(pieces) > _MAX_STARS + 1:
        raise ValueError(f"{pattern} has more than {_MAX_STARS} stars")
    return re.compile("(.*)".join(map(re.escape, pieces)), re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Rule:
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.old}={self.new}"

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return wildcard(self.old)


def parse_rules(text: str) -> list[Rule]:
    rules = []
    for written in filter(str.strip, _RULE.findall(text)):
        if "=" not in written or not (sides := _SIDES.fullmatch(written)):
            raise ValueError(f"the rule {written.strip()} lacks its = sign. Write old=new")
        rules.append(Rule(sides[1].strip(), sides[2].strip()))
        wildcard(rules[-1].old)
    return rules


class RuleSet:
    """One option's rules, which remembers those that were of use."""

    def __init__(self, option: str, text: str) -> None:
        self.option = option
        self._rules = parse_rules(text)
        self._used: set[Rule] = set()

    def first(self, matches: Callable[[Rule], object]) -> Rule | None:
        rule = next(filter(matches, self._rules), None)
        if rule:
            self._used.add(rule)
        return rule

    def rename(self, spellings: Iterable[str], variables: Mapping[str, str]) -> str | None:
        """Takes the name, then its qualified forms. A `*` on the right repeats what one on the left matched."""
        name, *qualified = spellings

        def match(rule: Rule) -> re.Match[str] | None:
            candidates = [name, *qualified] if "." in rule.old else [name]
            return next(filter(None, map(rule.pattern.fullmatch, candidates)), None)

        if not (rule := self.first(match)):
            return None
        found = match(rule)
        assert found
        starred = iter(found.groups())
        return _VARIABLE.sub(
            lambda word: variables.get(word[1].lower(), word[0]) if word[1] else next(starred, name), rule.new
        )

    def warnings(self) -> list[str]:
        return [f"{self.option}: the rule {rule} matches nothing." for rule in self._rules if rule not in self._used]
