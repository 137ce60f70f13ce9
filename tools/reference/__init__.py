"""The parts of the manual that are generated from the package, as Markdown.

A page asks for a part with a line such as `<!-- generated: commands -->`, which a reader of the plain
Markdown does not see.
"""

import re

from reference import commands, http, models

PARTS = {
    "commands": commands.commands,
    "reading flags": commands.reading_flags,
    "studies": commands.studies,
    "data set files": commands.data_set_files,
    "routes": http.routes,
    "schemas": http.schemas,
    "metrics": http.metrics,
    "models": models.models,
}


def with_generated_parts(markdown: str) -> str:
    """Return a page with each of its markers replaced by the part that it names."""
    return re.sub(r"^<!-- generated: (.*) -->$", lambda part: PARTS[part[1]](), markdown, flags=re.MULTILINE)
