"""A Griffe extension that shows a docstring's `Example:` section as code. mkdocs.yml names it."""

import re
from typing import Any

from griffe import Extension, Object


class ExampleSections(Extension):
    """Griffe reads a section as an interactive session only if its title is `Examples:`."""

    def on_instance(self, *, obj: Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)
