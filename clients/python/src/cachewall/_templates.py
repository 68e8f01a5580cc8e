"""Turns the arguments of a decorated function into its key, tags and id."""

import inspect
import re
import string
from collections.abc import Callable, Iterable
from typing import Any

from ._options import check_collection
from ._rules.rows import Tagged


class Templates:
    def __init__(self, function: Callable[..., Any], key: str, tags: Iterable[str], item: str | None) -> None:
        if not isinstance(key, str):
            raise TypeError('cached needs a key, as in @cache.cached("product:{product_id}")')
        check_collection("tags", tags)
        self._signature, self._key, self._tags, self._item = (
            inspect.signature(function),
            key,
            list(tags),
            item,
        )
        for template in (key, *self._tags, item or ""):
            for _, field, _, _ in string.Formatter().parse(template):
                if field is not None and re.split(r"[.\[]", field)[0] not in self._signature.parameters:
                    raise ValueError(f"{{{field}}} in {template!r} names no parameter of {function.__qualname__}")

    def fill(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, list[str], str | None]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = bound.arguments
        item = None if self._item is None else self._item.format_map(values)
        return self._key.format_map(values), [tag.format_map(values) for tag in self._tags], item


def with_tags(result: object, tags: list[str]) -> Tagged[Any]:
    if isinstance(result, Tagged):
        check_collection("tags", result.tags)
        return Tagged(result.value, [*result.tags, *tags])
    return Tagged(result, tags)
