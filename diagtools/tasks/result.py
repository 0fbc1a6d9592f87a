"""What the results of `collect`, `check` and `diff` share."""

from __future__ import annotations

from typing import Any


class Result:
    """As the last value of a notebook cell it draws itself."""

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def show(self) -> None:
        """Display the result and its figures in a notebook."""
        from diagtools.output.views.display import show_result

        show_result(self)

    def __str__(self) -> str:
        from diagtools.output.views.machine_pages import as_text

        return as_text(self)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from diagtools.output.views.display import result_bundle

        return result_bundle(self)
