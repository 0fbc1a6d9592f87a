"""What every result can do, and how a stored one is opened."""

from __future__ import annotations

import importlib
from typing import Any, TypeVar

from diagtools.facts.kinds import KINDS, Kind, kind_of_document
from diagtools.facts.storage import FORMAT, key_order, load_document, to_data

R = TypeVar("R", bound="Result")
# It finds each kind's view. It is given by name, as the views are, because output builds on tasks and not the reverse.
_VIEWS = "diagtools.output.views.result_views"


class Result:
    """The base of every result, which is a frozen dataclass. As the last value of a notebook cell it draws itself."""

    @classmethod
    def kind(cls) -> Kind:
        """Return the row of `KINDS` that names this class, or a class that it is derived from."""
        names = {f"{base.__module__}:{base.__name__}" for base in cls.__mro__}
        return next(kind for kind in KINDS.values() if f"diagtools.tasks.{kind.result}" in names)

    @classmethod
    def from_dict(cls: type[R], document: Any) -> R:
        """Open what `to_dict` gave. Raises InputError if the document is damaged."""
        return load_document(cls, document, cls.kind().name)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data, which `diagtools.load` opens again."""
        return {"kind": self.kind().name, "format": FORMAT, **self._contents(), **key_order(self)}

    def _contents(self) -> dict[str, Any]:
        """The keys that follow `kind` and `format`. By default they are the fields."""
        fields: dict[str, Any] = to_data(self)
        return fields

    def show(self, part: str | None = None) -> None:
        """Display the result and its figures in a notebook. Of a diagnosis, one `part` can be chosen."""
        importlib.import_module(_VIEWS).show(self, part)

    def __str__(self) -> str:
        return str(importlib.import_module(_VIEWS).as_text(self))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return dict(importlib.import_module(_VIEWS).mime_bundle(self))


def load(document: dict[str, Any]) -> Any:
    """Turn a result's `to_dict()` back into that result. Stored facts give a Diagnosis."""
    kind = kind_of_document(document) or KINDS["diagnosis"]
    module, _, name = kind.result.partition(":")
    return getattr(importlib.import_module(f"diagtools.tasks.{module}"), name).from_dict(document)
