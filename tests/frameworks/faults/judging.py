"""Asks the diff about a recorded case, and holds its answers to the targets."""

import json
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from manifest import Case

import tenport


class Answer(NamedTuple):
    passed: bool
    # The culprit's name and scope.
    culprit: tuple[str, str] | None = None
    refusal: str = ""


class Judged(NamedTuple):
    case: Case
    answer: Answer
    seconds: float

    @property
    def is_named(self) -> bool:
        return not self.answer.passed and bool(self.answer.culprit) and self.answer.culprit[1] in self.case.scopes

    @property
    def matters(self) -> bool:
        # Negated, so that results with a NaN matter.
        return not self.case.error <= 2 * self.case.sound_error

    @property
    def verdict(self) -> str:
        if self.answer.refusal:
            return "REFUSED"
        if not self.case.scopes:
            return "passes" if self.answer.passed else "FALSE ALARM"
        if self.answer.passed:
            return "FALSE PASS" if self.matters else "UNNOTICED"
        return "named" if self.is_named else "MISNAMED" if self.answer.culprit else "UNNAMED"

    def __str__(self) -> str:
        case, answer = self.case, self.answer
        sound = f"(sound {case.sound_error:.1e})" if case.scopes else ""
        found = " in ".join(answer.culprit) if answer.culprit else answer.refusal or "-"
        expected = ""
        if case.scopes and not self.is_named:
            expected = f"; expected in {case.scopes[0]}" + (" or near it" if case.scopes[1:] else "")
        return f"{case.name:23} {self.verdict:11} {case.error:.1e} {sound:15} {self.seconds:5.1f} s  {found}{expected}"


def ask_package(golden: Path, actual: Path) -> Answer:
    try:
        found = tenport.diff(golden, actual)
    except (OSError, ValueError) as error:
        return Answer(False, refusal=str(error))
    return Answer(found.passed, found.culprit and (found.culprit.name, found.culprit.scope))


def ask_command(command: str, golden: Path, actual: Path) -> Answer:
    done = subprocess.run([command, "diff", "--json", golden, actual], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        return Answer(False, refusal=f"exit status {done.returncode}: {done.stderr.strip()}")
    culprit = json.loads(done.stdout)["culprit"]
    return Answer(done.returncode == 0, culprit and (culprit["name"], culprit["scope"]))


def judge(folder: Path, case: Case, command: str | None) -> Judged:
    dumps, start = (folder / case.golden, folder / case.name), time.perf_counter()
    answer = ask_command(command, *dumps) if command else ask_package(*dumps)
    return Judged(case, answer, time.perf_counter() - start)


def targets(results: list[Judged]) -> list[tuple[str, bool]]:
    """Each target's figure in words, and whether it is met."""
    sound, faults = [each for each in results if not each.case.scopes], [each for each in results if each.case.scopes]
    passing, named = sum(each.answer.passed for each in sound), sum(each.is_named for each in faults)
    missed = [each.answer.passed for each in faults if each.matters]
    return [
        (f"{passing} of {len(sound)} sound ports pass (target: 95%)", 100 * passing >= 95 * len(sound)),
        (f"{named} of {len(faults)} faults are named (target: 90%)", 100 * named >= 90 * len(faults)),
        (f"{sum(missed)} of {len(missed)} faults of over twice the sound error pass (target: none)", not any(missed)),
    ]
