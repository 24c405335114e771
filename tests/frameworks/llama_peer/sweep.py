"""Judges the diff on sound and faulty runs of llama.cpp, against transformers in float32 and against llama.cpp itself.

A run is named MODEL/TYPE/FAULT/OPTIONS. A case is a run, its golden run, and "dump", "live" or "repair".
A case's line has its verdict, the relative error of the logits, and the culprit with its error and its inputs'.
The exit status is 1 if a sound run fails, or a fault is not named that should be.
"""

import argparse
import copy
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import gguf
from gguf_models import RANDOM, Fault, moved_rows, other_weight, scaled_rows, setting, write

import tenport

COMMAND = Path(tenport.__file__).parent / "bin/tenport"
TEXT = "The quick brown fox jumps over the lazy dog, and then it runs into the forest to find its family."
REPOSITORIES = {"smol": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "distilbert/distilgpt2"}
ATTENTION, NAMES_ATTENTION = "(SOFT_MAX|FLASH_ATTN_EXT):.*", r"(SOFT_MAX|FLASH_ATTN_EXT) in \w+-{}\b"
# Each has its edit of the file or its option of the runner, and a pattern for the report that names it.
FAULTS: dict[str, dict[str, tuple[Fault | str, str]]] = {
    "smol": {
        "rope": (setting("llama.rope.freq_base", 1e4), r"ROPE in Qcur-0| 5 \(ROPE\)"),
        "eps": (setting("llama.attention.layer_norm_rms_epsilon", 1e-2), "RMS_NORM in norm-0"),
        "weight": (scaled_rows("blk.7.ffn_up.weight", slice(128, 256), 0), "MUL_MAT in ffn_up-7"),
        "row": (scaled_rows("blk.7.ffn_up.weight", slice(200, 201), 0), "MUL_MAT in ffn_up-7"),
        "scale": (scaled_rows("blk.12.ffn_norm.weight", slice(None), 1.25), "MUL in ffn_norm-12"),
        "keys": (other_weight("blk.2.attn_k.weight", "blk.1.attn_k.weight"), "MUL_MAT in Kcur-2"),
        "gain": (other_weight("blk.2.attn_norm.weight", "blk.1.attn_norm.weight"), "MUL in attn_norm-2"),
        "heads": (moved_rows("blk.1.attn_v.weight", 64), "MUL_MAT in Vcur-1"),
        "kernel": ("zero:MUL_MAT:ffn_out-15", "MUL_MAT in ffn_out-15"),
        "token": ("repeat:MUL_MAT:ffn_out-1", r"MUL_MAT in ffn_out-1\b"),
        "product": ("amplify:MUL_MAT:ffn_out-3", r"MUL_MAT in ffn_out-3\b"),
        "norm": ("amplify:RMS_NORM:norm-4", r"RMS_NORM in norm-4\b"),
        "geglu": ("geglu:SWIGLU:.*", "GEGLU in ffn_swiglu-0"),
        "sharp": (f"sharpen:{ATTENTION}-3", NAMES_ATTENTION.format(3)),
        "window": (f"window:{ATTENTION}-3", NAMES_ATTENTION.format(3)),
    },
    "gpt2": {
        "eps": (setting("gpt2.attention.layer_norm_epsilon", 1e-2), "NORM in norm-0"),
        "weight": (scaled_rows("blk.3.ffn_up.weight", slice(128, 256), 0), "MUL_MAT in ffn_up-3"),
        "row": (scaled_rows("blk.3.ffn_up.weight", slice(200, 201), 0), "MUL_MAT in ffn_up-3"),
        "scale": (scaled_rows("blk.4.ffn_norm.weight", slice(None), 1.25), r"MUL in (ffn_)?norm(_w)?-4| 180 \(MUL\)"),
        "heads": (moved_rows("blk.1.attn_output.weight", 64), "MUL_MAT in "),
    },
    "qwen3_moe": {
        "row": (scaled_rows("blk.2.ffn_up_exps.weight", (3, 200), 0), "MUL_MAT_ID in ffn_moe_up-2"),
        "experts": (moved_rows("blk.2.ffn_down_exps.weight", 1), "MUL_MAT_ID in ffn_moe_down-2"),
        "token": ("repeat:MUL_MAT_ID:ffn_moe_down-2", "MUL_MAT_ID in ffn_moe_down-2"),
        "geglu": ("geglu:SWIGLU:.*-2", "GEGLU in ffn_moe_swiglu-2"),
        "router": ("ascending:ARGSORT:.*-2", r"(ARGSORT|GET_ROWS) in ffn_moe_\w+-2"),
    },
    "gpt_oss": {
        "sinks": (scaled_rows("blk.2.attn_sinks.weight", slice(None), 0), NAMES_ATTENTION.format(2)),
        "token": (f"repeat:{ATTENTION}-2", NAMES_ATTENTION.format(2)),
    },
    "gemma2": {
        "cap": (setting("gemma2.attn_logit_softcapping", 50), r"in \w+-0"),
        "window": (setting("gemma2.attention.sliding_window", 18), NAMES_ATTENTION.format(0)),
    },
    "bloom": {
        "sharp": (f"sharpen:{ATTENTION}-2", NAMES_ATTENTION.format(2)),
        "token": (f"repeat:{ATTENTION}-2", NAMES_ATTENTION.format(2)),
    },
}
STEPS = 2
IN_FILE = ["rope", "eps", "weight", "row", "scale"]
MORE_TYPES = {"smol": ["Q4_0"], "gpt2": ["Q6_K"], "qwen3_moe": ["Q4_0", "Q5_K_M"]}
# How llama.cpp runs by default on x86, and without flash attention on Arm, where it repacks more types.
X86, ARM = "flash=1,repack=avx2", "repack=dotprod"


def cases() -> Iterator[tuple[str, str, str]]:
    """Each model in several types, sound in each way to compute, and with each fault."""
    for model, faults in FAULTS.items():
        goldens = torch, half = f"{model}/torch", f"{model}/F16/sound/"
        yield half, torch, "dump"
        sound = ["F16/sound/flash=1", "Q8_0/sound/", "Q8_0/sound/flash=1,kv=q8_0"]
        sound += [f"Q4_K_M/sound/{options}" for options in ("", X86, ARM)]
        sound += [f"{kind}/sound/{X86}" for kind in MORE_TYPES.get(model, [])]
        yield from ((f"{model}/{run}", golden, "dump") for run in sound for golden in goldens)
        yield f"{model}/Q4_K_M/sound/{ARM}", torch, "live"
        yield f"{model}/Q4_K_M/sound/{X86}", torch, "repair"
        yield f"{model}/Q8_0/sound/flash=1,kv=q8_0", half, "repair"
        yield f"{model}/Q8_0/sound/", f"{model}/bfloat16/torch", "dump"
        if model in RANDOM:
            stepping = f"{model}/Q4_K_M/sound/steps={STEPS}"
            yield from ((f"{stepping},{X86}", golden, "dump") for golden in (f"{model}/steps/torch", stepping))
            yield stepping, f"{model}/steps/torch", "live"
        for fault in faults:
            run = f"{model}/Q4_K_M/{fault}/{ARM}"
            yield from ((run, golden, "dump") for golden in (torch, f"{model}/Q4_K_M/sound/{ARM}"))
            yield run, torch, "live"
            if model in RANDOM or fault in ("product", "sharp", "window"):
                yield f"{model}/Q4_K_M/{fault}/{X86}", torch, "dump"
            if model in RANDOM:
                yield f"{model}/Q8_0/{fault}/{X86}", half, "repair"
    yield from ((f"smol/F32/{fault}/kv=f32", "smol/torch", "dump") for fault in ["sound", *IN_FILE, "kernel"])
    yield "smol/F32/sound/kv=f32", "smol/F16/sound/", "dump"
    for run in (f"smol/{kind}/{fault}/" for kind in ("F16", "Q8_0", "Q4_K_M") for fault in IN_FILE):
        yield from ((run, golden, "dump") for golden in ("smol/torch", "smol/F16/sound/"))


class Runs:
    """Makes models and dumps in a folder, unless it has them."""

    def __init__(self, folder: Path, runner: Path) -> None:
        self._folder, self._runner = folder, runner

    def judge(self, run: str, golden: str, how: str) -> dict[str, Any]:
        if how != "dump":
            return json.loads(self._run(run, f"{how}={self.dump(golden)}"))
        command = [COMMAND, "diff", "--json", self.dump(golden), self.dump(run)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

    def prepare(self, run: str, golden: str) -> None:
        """Makes what several cases share, so that they can then run side by side."""
        model, kind, *_ = run.split("/")
        self.dump(f"{model}/torch")
        self._file(model, kind)
        self.dump(golden)

    def remove(self, run: str) -> None:
        shutil.rmtree(self._path(run), ignore_errors=True)

    def dump(self, run: str) -> Path:
        if not (path := self._path(run)).exists():
            shutil.rmtree(draft := path.with_suffix(".draft"), ignore_errors=True)
            if run.endswith("/torch"):
                self._run_torch(draft, *run.split("/")[:-1])
            else:
                self._run(run, f"dump={draft}")
            draft.rename(path)
        return path

    def _path(self, run: str) -> Path:
        return self._folder / run.replace("/", "-")

    def _run(self, run: str, purpose: str) -> str:
        model, kind, fault, options = run.split("/")
        path, extra = self._file(model, kind), options.split(",")
        faulty = self._path(run).with_suffix(".gguf")
        plant = None if fault == "sound" else FAULTS[model][fault][0]
        if isinstance(plant, str):
            extra.append(f"spoil={plant}")
        elif plant:
            path = shutil.copyfile(path, faulty)
            plant(file := gguf.GGUFReader(path, "r+"))
            file.data.flush()
        printed = subprocess.check_output(
            [self._runner, path, self._folder / f"{model}.txt", purpose, *extra], text=True
        )
        faulty.unlink(missing_ok=True)
        return printed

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

    def _run_torch(self, folder: Path, model: str, variant: str = "") -> None:
        import torch
        import transformers

        tokens, loaded = list(range(5, 500, 11)), _load(model)
        if model in REPOSITORIES:
            tokens = transformers.AutoTokenizer.from_pretrained(REPOSITORIES[model])(TEXT).input_ids
        (self._folder / f"{model}.txt").write_text(" ".join(map(str, tokens)))
        batch = torch.tensor([tokens])
        warnings.filterwarnings("ignore", ".*past_key_values", FutureWarning)
        if variant == "bfloat16":
            loaded = copy.deepcopy(loaded)
            for parameter in loaded.parameters():
                parameter.data = parameter.data.bfloat16()
            loaded.set_attn_implementation("sdpa" if loaded._supports_sdpa and model != "gemma2" else "eager")
        parts = batch.split([len(tokens) - STEPS, *[1] * STEPS], 1) if variant == "steps" else [batch]
        with torch.inference_mode(), tenport.global_hooks.dump(folder), tenport.trace.torch():
            past = None
            for part in parts:
                past = loaded(part, past_key_values=past, use_cache=variant == "steps").past_key_values


@cache
def _load(model: str) -> Any:
    import torch
    import transformers

    options = {"dtype": "float32", "attn_implementation": "eager"}
    if model in REPOSITORIES:
        return transformers.AutoModelForCausalLM.from_pretrained(REPOSITORIES[model], **options).eval()
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model, **RANDOM[model])
    made = transformers.AutoModelForCausalLM.from_config(config, **options).eval()
    # Gains and biases start as ones and zeros, which would hide faults.
    for name, parameter in made.named_parameters():
        if parameter.ndim == 1 or name.endswith("bias"):
            parameter.data += torch.randn_like(parameter) * (1 if name.endswith("sinks") else 0.1)
    return made


def verdict(run: str, found: dict[str, Any]) -> str:
    model, _, fault, _ = run.split("/")
    if fault == "sound":
        return "passes" if found["passed"] else "FALSE ALARM"
    report = f"{found['summary']} {(found['culprit'] or {}).get('reason')}"
    if re.search(FAULTS[model][fault][1], report):
        return "named"
    return "UNNOTICED" if found["passed"] else "MISNAMED"


def report(run: str, golden: str, how: str, found: dict[str, Any]) -> bool:
    """Prints a case's line. True if its verdict is wrong."""
    word, culprit = verdict(run, found), found["culprit"]
    note = "" if found["passed"] else found["summary"]
    if culprit and word.isupper():
        note += f" {culprit['reason']}"
    elif culprit and None not in (culprit.get("error"), culprit.get("carried_error")):
        note += f" {culprit['error']:.2%} after {culprit['carried_error']:.2%}"
    error = "" if found["result_error"] is None else f"{found['result_error']:.2%}"
    print(f"{run:44} {golden:38} {how:6} {word:11} {error:>7} {note}\n", end="", flush=True)
    return word.isupper()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="run_llama.cpp, compiled")
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'smol/Q8_0/* dump'; by default all cases")
    parser.add_argument("--dumps", type=Path, metavar="DIR", help="keep the models and the golden dumps here")
    parser.add_argument("--jobs", type=int, default=2, help="how many runs are judged at once")
    arguments = parser.parse_intermixed_args()
    every = dict.fromkeys(cases())
    chosen = [case for case in every if any(fnmatchcase(" ".join(case), each) for each in arguments.patterns)]
    if not chosen:
        parser.error("no case is selected")
    by_run: dict[str, list[tuple[str, str]]] = {}
    for run, golden, how in chosen:
        by_run.setdefault(run, []).append((golden, how))
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(arguments.jobs) as pool:
        (folder := arguments.dumps or Path(temporary)).mkdir(parents=True, exist_ok=True)
        runs, goldens = Runs(folder.resolve(), arguments.runner.resolve()), {golden for _, golden, _ in chosen}

        def count_wrong(run: str) -> int:
            wrong = sum(report(run, golden, how, runs.judge(run, golden, how)) for golden, how in by_run[run])
            if run not in goldens:
                runs.remove(run)
            return wrong

        for run, golden, _ in chosen:
            runs.prepare(run, golden)
        wrong = sum(pool.map(count_wrong, by_run))
    print(f"{wrong} of {len(chosen)} verdicts are wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
