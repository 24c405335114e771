"""Judges the diff on sound and faulty ports of real models, each against torch in float32 with eager attention.

A case's line has its verdict, the relative error of the model's results, the seconds of the diff, and the culprit.
The exit status is 1 if a half misses a target.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from judging import judge, targets
from manifest import Case, Manifest

HALVES = {"tune": ["bert", "gpt2", "resnet"], "held-out": ["flan-t5", "vit", "detr", "mixtral"]}


def record(model: str, folder: Path, wanted: Callable[[str], bool]) -> Iterator[Case]:
    # Judging alone needs neither torch nor transformers.
    from recording import Recorder

    return Recorder(model, folder, wanted).cases()


def kept_cases(model: str, dumps: Path, pattern: str) -> Iterator[tuple[Path, Case]]:
    """Records whatever the model's folder lacks, whichever cases are selected."""
    manifest = Manifest(folder := dumps / model)
    if not manifest.complete:
        for case in record(model, folder, lambda name: all(each.name != name for each in manifest.cases)):
            print(f"{model:8} {case.name:23} recorded    {case.error:.1e}", flush=True)
            manifest.cases.append(case)
            manifest.save()
        manifest.complete = True
        manifest.save()
    return ((folder, case) for case in manifest.cases if fnmatchcase(case.name, pattern))


def temporary_cases(model: str, pattern: str) -> Iterator[tuple[Path, Case]]:
    with tempfile.TemporaryDirectory() as folder:
        for case in record(model, Path(folder), lambda name: fnmatchcase(name, pattern)):
            yield Path(folder), case
            shutil.rmtree(Path(folder, case.name))


def main() -> int:
    models = [model for half in HALVES.values() for model in half]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(models)}; by default all")
    parser.add_argument("--half", choices=HALVES, help="choose the diff's rule on the first, and report the second")
    parser.add_argument("--cases", default="*", metavar="PATTERN", help="such as 'sound-*' or '*-bias'")
    parser.add_argument("--dumps", type=Path, metavar="DIR", help="keep the dumps here, so that later runs only diff")
    parser.add_argument("--record-only", action="store_true", help="fill the folder of --dumps, and diff nothing")
    parser.add_argument("--command", nargs="?", const="tenport", help="diff with this binary, and not the package")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(models):
        parser.error(f"there is no model {min(unknown)}")
    if arguments.record_only and not arguments.dumps:
        parser.error("--record-only needs --dumps")

    results = {}
    for half in [arguments.half] if arguments.half else HALVES:
        for model in (each for each in HALVES[half] if each in (arguments.models or models)):
            if arguments.dumps:
                cases = kept_cases(model, arguments.dumps, arguments.cases)
            else:
                cases = temporary_cases(model, arguments.cases)
            for folder, case in () if arguments.record_only else cases:
                results.setdefault(half, []).append(judged := judge(folder, case, arguments.command))
                print(f"{model:8} {judged}", flush=True)
    if not results and not arguments.record_only:
        parser.error("no case is selected")
    figures = [(half, *target) for half, judged in results.items() for target in targets(judged)]
    for half, figure, is_met in figures:
        print(f"{half}: {figure}{'' if is_met else '  MISSED'}")
    return int(not all(is_met for _, _, is_met in figures))


if __name__ == "__main__":
    sys.exit(main())
