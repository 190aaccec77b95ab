"""Makes the compiler read the bodies of function templates, which it would leave until they are instantiated.

It does read a lambda in a variable template at once. So each template is followed by a copy in that form, which makes
no code, under a file name that tells its messages apart.
"""

import re
import zlib
from collections.abc import Iterable, Iterator

from .includes import SourceFile
from .outline import Item
from .tokens import Edit, line_of, spell, split

COPY_OF = "__wb_copy_of_"  # and the name of the file


def template_copies(file: SourceFile, templates: Iterable[Item]) -> Iterator[Edit]:
    text = file.outline.text
    for item in templates:
        start, end = item.body[0].start, item.body[-1].end
        directives = re.findall(r"(?m)^[ \t]*#[ \t]*(if|endif|define|undef|include)", text[item.tokens[0].start : end])
        if directives.count("if") * 2 != len(directives) or item.body[-1].text != "}":
            continue  # a copy might not mean the same
        header = ", ".join(spell(split(parameter, "=")[0]) for parameter in item.template or () if parameter)
        parameters = ", ".join(map(spell, item.parameters)).replace("__grid_constant__", "")
        name = f"__wb_copy_{zlib.crc32(file.name.encode())}_{start}"
        column = len(text[text.rfind("\n", 0, start) + 1 : start].encode())
        lines = [
            f'\n#line 1 "{COPY_OF}"',
            f"template <class __wb_result, {header}> auto {name} = []({parameters}) -> __wb_result",
            f'#line {line_of(text, start)} "{COPY_OF}{file.name}"',
            " " * column + text[start:end] + ";",
            f'#line {line_of(text, end)} "{file.name}"',
            " " * (end - text.rfind("\n", 0, end) - 1),
        ]
        yield Edit(end, end, "\n".join(lines))
