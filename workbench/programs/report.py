"""What is learnt of a program as it runs: findings, notes, and a log of what it asked the GPU to do."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING

from ..analysis.phrases import listed
from ..errors import Finding
from .sites import Place, Sites

if TYPE_CHECKING:
    from ..analysis.trace import Trace

MOST_FINDINGS, MOST_ENTRIES = 50, 100_000


@dataclass(eq=False, slots=True)
class Entry:
    """One thing that the program did."""

    kind: str  # "allocate", "free", "copy", "set", "launch", "callback", "record", "wait" or "host"
    label: str  # "d_in", "h_in → d_in", "saxpy<<<4, 64>>>"
    stream: str  # "host" for what the host does by itself
    line: int
    size: int = 0  # in bytes
    after: Sequence[int] = ()  # the places in the log of the entries of other streams that it newly waits for
    findings: list[Finding] = field(default_factory=list)
    trace: "Trace | None" = None


class Report:
    def __init__(self, sites: Sites, say: Callable[[str], None]) -> None:
        self.log: list[Entry] = []
        self.notes: dict[str, bool] = {}  # and whether each has been told
        self._files, self._sources, self._say = sites.files, sites.sources, say
        self._findings: dict[Hashable, tuple[Finding, Sequence[Entry]]] = {}

    def enter(self, entry: Entry) -> Entry:
        if len(self.log) < MOST_ENTRIES:
            self.log.append(entry)
        return entry

    def note(self, text: str) -> None:
        self.notes.setdefault(text, False)

    def tell(self, text: str) -> None:
        """A note that cannot wait for the end."""
        self.notes[text] = True
        self._say(text)

    def finding(
        self, kind: str, title: str, places: Iterable[Place], *sentences: str, array: str | None = None
    ) -> Finding:
        """A finding in the same form as a kernel's: where, the source, then what happened and what to do."""
        shown = sorted({(file, line) for file, line, _ in places})
        labels, where = [], [title]
        for file, group in groupby(shown, lambda place: place[0]):
            numbers, label = [line for _, line in group], self._files[file].label
            where.append(f"line{'s' * (len(numbers) > 1)} {listed(numbers)}" + f" of {label}" * bool(label))
            labels += [f"{label}:" * bool(label) + str(number) for number in numbers]
        texts = [self._files[file].lines[line - 1].rstrip()[:116] for file, line in shown]
        rows = [f"{label:>{max(map(len, labels))}} | {text}" for label, text in zip(labels, texts)]
        lines = tuple(sorted({line for file, line in shown if file in self._sources}))
        return Finding(kind, lines, "\n  ".join([", ".join(where), *rows, *filter(None, sentences)]), array=array)

    def add(self, finding: Finding, *entries: Entry) -> Finding:
        """The same mistake, made again, is counted. Returns the first."""
        if (key := _key(finding)) in self._findings:
            first, entries_of_first = self._findings[key]
            self._findings[key] = replace(first, count=first.count + finding.count), entries_of_first
        else:
            self._findings[key] = finding, entries
        return self._findings[key][0]

    def withdraw(self, finding: Finding) -> None:
        """It has turned out to be handled, or to follow from another."""
        self._findings.pop(_key(finding), None)

    def findings(self) -> list[Finding]:
        return [finding for finding, _ in self._findings.values()][:MOST_FINDINGS]

    def has_failed_on(self, array: str) -> bool:
        """Whether a call on it failed unseen, which explains what is then read from it."""
        return any(each.kind == "api" and each.array == array for each in self.findings())

    def close(self) -> list[Finding]:
        """Tell the user the findings and the remaining notes, and mark the findings in the log."""
        for finding, entries in list(self._findings.values())[:MOST_FINDINGS]:
            self._say(f"\n{finding.message}")
            for entry in entries:
                entry.findings.append(finding)
        if notes := [text for text, is_told in self.notes.items() if not is_told]:
            self._say("\n".join(["", *notes]))
        return self.findings()


def _key(finding: Finding) -> Hashable:
    return finding.kind, finding.lines or finding.message
