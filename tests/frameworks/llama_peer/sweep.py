"""Judges the diff on sound and faulty runs of llama.cpp, against transformers in float32 and against llama.cpp itself.

A run is named MODEL/TYPE/FAULT/OPTIONS. A case is a run, its golden run, and "dump" or "repair" for how it is judged.
A case's line has its verdict, the relative error of the logits, and the culprit with its error and its inputs'.
The exit status is 1 if a sound run fails, or a fault is not named that should be.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import gguf
from gguf_models import moved_rows, other_weight, scaled_rows, setting, write

import tenport

COMMAND = Path(tenport.__file__).parent / "bin/tenport"
TEXT = "The quick brown fox jumps over the lazy dog, and then it runs into the forest to find its family."
REPOSITORIES = {"smol": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "distilbert/distilgpt2"}
# Each has its edit of the file, and a pattern for the report that names it.
FAULTS = {
    "smol": {
        "rope": (setting("llama.rope.freq_base", 1e4), r"ROPE in Qcur-0| 5 \(ROPE\)"),
        "eps": (setting("llama.attention.layer_norm_rms_epsilon", 1e-2), "RMS_NORM in norm-0"),
        "weight": (scaled_rows("blk.7.ffn_up.weight", slice(128, 256), 0), "MUL_MAT in ffn_up-7"),
        "row": (scaled_rows("blk.7.ffn_up.weight", slice(200, 201), 0), "MUL_MAT in ffn_up-7"),
        "scale": (scaled_rows("blk.12.ffn_norm.weight", slice(None), 1.25), "MUL in ffn_norm-12"),
        "keys": (other_weight("blk.2.attn_k.weight", "blk.1.attn_k.weight"), "MUL_MAT in Kcur-2"),
        "gain": (other_weight("blk.2.attn_norm.weight", "blk.1.attn_norm.weight"), "MUL in attn_norm-2"),
        "heads": (moved_rows("blk.1.attn_v.weight", 64), "MUL_MAT in Vcur-1"),
        "kernel": (None, "MUL_MAT in ffn_out-15"),
        "token": (None, r"MUL_MAT in ffn_out-1\b"),
    },
    "gpt2": {
        "eps": (setting("gpt2.attention.layer_norm_epsilon", 1e-2), "NORM in norm-0"),
        "weight": (scaled_rows("blk.3.ffn_up.weight", slice(128, 256), 0), "MUL_MAT in ffn_up-3"),
        "row": (scaled_rows("blk.3.ffn_up.weight", slice(200, 201), 0), "MUL_MAT in ffn_up-3"),
        "scale": (scaled_rows("blk.4.ffn_norm.weight", slice(None), 1.25), "MUL in (ffn_)?norm(_w)?-4"),
        "heads": (moved_rows("blk.1.attn_output.weight", 64), "MUL_MAT in "),
    },
}
KERNELS = {"kernel": "zero=ffn_out-15", "token": "repeat=ffn_out-1"}
# Runs with their golden ones. Neither shows the weight, and the noise of a massive token hides the wrong one.
BELOW_NOISE = {(f"smol/{kind}/token/repack=1", f"smol/{kind}/sound/repack=1") for kind in ("Q8_0", "Q4_K_M")}


def cases() -> Iterator[tuple[str, str, str]]:
    """Each model in several types, sound in each way to compute, and with each fault."""
    for model, types in ("smol", ["F16", "Q8_0", "Q4_K_M", "Q4_0", "Q5_K_M"]), ("gpt2", ["Q8_0", "Q4_K_M", "Q6_K"]):
        goldens = [f"{model}/torch", f"{model}/F16/sound/"]
        for kind in types:
            for fault in ["sound", *(name for name in FAULTS[model] if name not in KERNELS)]:
                run = f"{model}/{kind}/{fault}/"
                yield from ((run, golden, "dump") for golden in goldens if golden != run)
            yield from ((f"{model}/{kind}/sound/", golden, "repair") for golden in goldens)
            for options in "flash=1", "repack=1", "flash=1,kv=q8_0":
                for how in "dump", "repair":
                    yield from ((f"{model}/{kind}/sound/{options}", golden, how) for golden in goldens)
    yield from ((f"smol/F32/{fault}/kv=f32", "smol/torch", "dump") for fault in ["sound", *FAULTS["smol"]])
    yield "smol/F32/sound/kv=f32", "smol/F16/sound/", "dump"
    for kind in "Q8_0", "Q4_K_M":
        yield from ((f"smol/{kind}/{fault}/", "smol/torch", "repair") for fault in FAULTS["smol"])
        for run in f"smol/{kind}/kernel/", f"smol/{kind}/kernel/repack=1", f"smol/{kind}/rope/repack=1":
            yield from ((run, golden, "dump") for golden in ["smol/torch", f"smol/{kind}/sound/"])
        for run in f"smol/{kind}/token/", f"smol/{kind}/token/repack=1", f"smol/{kind}/keys/repack=1":
            goldens = ["smol/torch", f"smol/{kind}/sound/", f"smol/{kind}/sound/repack=1"]
            yield from ((run, golden, "dump") for golden in goldens)


class Runs:
    """Makes models and dumps in a folder, unless it has them."""

    def __init__(self, folder: Path, runner: Path) -> None:
        self._folder, self._runner = folder, runner

    def judge(self, run: str, golden: str, how: str) -> dict[str, Any]:
        if how == "repair":
            return json.loads(self._run(run, f"repair={self.dump(golden)}"))
        command = [COMMAND, "diff", "--json", self.dump(golden), self.dump(run)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

    def dump(self, run: str) -> Path:
        if not (path := self._folder / run.replace("/", "-")).exists():
            shutil.rmtree(draft := self._folder / "draft", ignore_errors=True)
            if run.endswith("/torch"):
                self._run_torch(run.split("/")[0], draft)
            else:
                self._run(run, f"dump={draft}")
            draft.rename(path)
        return path

    def _run(self, run: str, purpose: str) -> str:
        model, kind, fault, options = run.split("/")
        path, extra = self._file(model, kind), options.split(",")
        if fault in KERNELS:
            extra.append(KERNELS[fault])
        elif fault != "sound":
            path = shutil.copyfile(path, self._folder / "faulty.gguf")
            FAULTS[model][fault][0](file := gguf.GGUFReader(path, "r+"))
            file.data.flush()
        self.dump(f"{model}/torch")
        return subprocess.check_output([self._runner, path, self._folder / f"{model}.txt", purpose, *extra], text=True)

    def _file(self, model: str, kind: str) -> Path:
        if not (path := self._folder / f"{model}-{kind}.gguf").exists():
            draft = self._folder / "draft.gguf"
            if kind == "F32":
                write(_load(model), draft)
            else:
                quantize = Path(os.environ["LLAMA_PREFIX"], "bin/llama-quantize")
                subprocess.run([quantize, self._file(model, "F32"), draft, kind], capture_output=True, check=True)
            draft.rename(path)
        return path

    def _run_torch(self, model: str, folder: Path) -> None:
        import torch
        import transformers

        tokens, loaded = transformers.AutoTokenizer.from_pretrained(REPOSITORIES[model])(TEXT).input_ids, _load(model)
        (self._folder / f"{model}.txt").write_text(" ".join(map(str, tokens)))
        batch = torch.tensor([tokens])
        with torch.inference_mode(), tenport.global_hooks.dump(folder), tenport.trace.torch():
            loaded(batch, use_cache=False)


@cache
def _load(model: str) -> Any:
    import transformers

    options = {"dtype": "float32", "attn_implementation": "eager"}
    return transformers.AutoModelForCausalLM.from_pretrained(REPOSITORIES[model], **options).eval()


def verdict(run: str, golden: str, found: dict[str, Any]) -> str:
    model, _, fault, _ = run.split("/")
    if fault == "sound":
        return "passes" if found["passed"] else "FALSE ALARM"
    report = f"{found['summary']} {(found['culprit'] or {}).get('reason')}"
    if re.search(FAULTS[model][fault][1], report):
        return "named"
    if (run, golden) in BELOW_NOISE:
        return "below noise"
    return "UNNOTICED" if found["passed"] else "MISNAMED"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="run_llama.cpp, compiled")
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'smol/Q8_0/* dump'; by default all cases")
    parser.add_argument("--dumps", type=Path, metavar="DIR", help="keep the models and dumps here, about 30 GB")
    arguments = parser.parse_intermixed_args()
    chosen = [case for case in cases() if any(fnmatchcase(" ".join(case), each) for each in arguments.patterns)]
    if not chosen:
        parser.error("no case is selected")
    wrong = 0
    with tempfile.TemporaryDirectory() as temporary:
        (folder := arguments.dumps or Path(temporary)).mkdir(parents=True, exist_ok=True)
        runs = Runs(folder.resolve(), arguments.runner.resolve())
        for run, golden, how in chosen:
            found = runs.judge(run, golden, how)
            word, culprit = verdict(run, golden, found), found["culprit"]
            wrong += word.isupper()
            note = "" if found["passed"] else found["summary"]
            if culprit and None not in (culprit.get("error"), culprit.get("carried_error")):
                note += f" {culprit['error']:.2%} after {culprit['carried_error']:.2%}"
            error = "" if found["result_error"] is None else f"{found['result_error']:.2%}"
            print(f"{run:34} {golden:18} {how:6} {word:11} {error:>7} {note}", flush=True)
            if how == "dump" and not arguments.dumps and "/sound/" not in run:
                shutil.rmtree(runs.dump(run))
    print(f"{wrong} of {len(chosen)} verdicts are wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
