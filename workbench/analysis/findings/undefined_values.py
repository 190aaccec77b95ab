"""The words for values that C++ leaves undefined."""

import re
from collections.abc import Sequence

from ...simulator.events import DivisionByZero
from ..phrases import counted
from .explanations import Explanation, who
from .naming import Names

_DIVISOR = re.compile(r"(?<![/*])[/%]=?\s*(\d|\([^()]*\)(?!\s*[\w(])|(?:\w|\.|->|\[[^][]*\])+(?![\w.(<:[])|)")


def division_by_zero(names: Names, events: Sequence[DivisionByZero]) -> Explanation:
    event, more = events[0], sum(each.count for each in events) - 1
    suspects = {each for each in _DIVISOR.findall(names.at(event.pc).text.partition("//")[0]) if not each.isdigit()}
    divisor = suspects.pop() if len(suspects) == 1 else ""
    problem = f"divides by {divisor}, which is 0" if divisor else "divides an integer by 0"
    sentences = [
        f"{who(names, event)} {problem}. A GPU does not stop, but the result means nothing.",
        f"It happened {counted(more, 'more time')}. " * bool(more) + f"Test {divisor or 'the divisor'} first.",
    ]
    return Explanation("division-by-zero", "Integer division by zero", sentences, [each.pc for each in events])
