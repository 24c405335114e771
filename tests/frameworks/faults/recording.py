"""Dumps a model's golden run, its sound ports and its faulty ones, and measures the error of their results."""

import random
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import onnx
import ports
import torch
import transformers
from manifest import Case
from onnx_faults import Graph
from ports import Results
from subjects import SUBJECTS, Fault

import tenport

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)


def relative_error(golden: Results, actual: Results) -> float:
    """That of the worst result."""
    pairs = [(right.double(), found.double()) for right, found in zip(golden, actual, strict=True)]
    return torch.stack([(found - right).norm() / right.norm() for right, found in pairs]).max().item()


class Recorder:
    def __init__(self, model: str, folder: Path, wanted: Callable[[str], bool]) -> None:
        self._model, self._folder, self._wanted = model, folder, wanted
        self._subject = SUBJECTS[model]
        self._inputs = self._subject.inputs()
        self._reference = self._load()
        self._golden = cache(lambda name, run: self._dump(name, partial(run, self._reference, self._inputs)))

    def cases(self) -> Iterator[Case]:
        """The wanted ones, each as soon as it is dumped."""
        yield from self._bfloat16_cases()
        models = {
            "float16": partial(self._load, torch.float16),
            "int8": partial(ports.with_int8_weights, self._reference),
            "sdpa": partial(self._load, attention="sdpa"),
            "bfloat16": partial(self._load, torch.bfloat16),
        }
        for port in ("float16", "int8", *self._subject.ports):
            if not self._wanted(name := f"sound-{port}"):
                continue
            if port.startswith("generate-"):
                yield from self._generation(name, models[port.removeprefix("generate-")]())
            elif port in models:
                yield self._case(name, partial(ports.forward, models[port](), self._inputs))
        if self._subject.onnx_faults:
            with tempfile.TemporaryDirectory() as folder:
                yield from self._onnx_cases(Path(folder, "sound.onnx"))

    def _bfloat16_cases(self) -> Iterator[Case]:
        model = self._load(torch.bfloat16)
        run = partial(ports.forward, model, self._inputs)
        sound_error = self._error(run())
        if self._wanted("sound-bfloat16"):
            yield self._case("sound-bfloat16", run)
        for fault in self._subject.torch_faults:
            if self._wanted(name := f"torch-{fault.kind}"):
                module, blamed = self._place(name, fault)
                with fault.inject(model.get_submodule(module), *fault.arguments):
                    case = self._case(name, run)
                yield case._replace(scopes=blamed, sound_error=sound_error)

    def _onnx_cases(self, path: Path) -> Iterator[Case]:
        faults = {name: each for each in self._subject.onnx_faults if self._wanted(name := f"onnx-{each.kind}")}
        has_int8 = "onnx-int8" in self._subject.ports and self._wanted("sound-onnx-int8")
        if not (faults or has_int8 or self._wanted("sound-onnx")):
            return
        ports.export(self._reference, self._inputs, path)
        run = partial(ports.run_onnx, inputs=self._inputs)
        if self._wanted("sound-onnx"):
            yield (sound := self._case("sound-onnx", partial(run, path)))
            sound_error = sound.error
        else:
            sound_error = self._error(run(path))
        for name, fault in faults.items():
            (module, blamed), graph = self._place(name, fault), Graph(path)
            fault.inject(graph, module, *fault.arguments)
            onnx.save(graph.model, faulty := path.with_stem("faulty"))
            scopes = [node.name for each in blamed for node in graph.nodes(each)] + graph.readers
            yield self._case(name, partial(run, faulty))._replace(scopes=scopes, sound_error=sound_error)
        if has_int8:
            yield self._case("sound-onnx-int8", partial(run, ports.quantize_onnx(path)))

    def _generation(self, name: str, model: Any) -> Iterator[Case]:
        right_logits, right_tokens = self._golden("golden-generate", ports.generate)
        logits, tokens = self._dump(name, partial(ports.generate, model, self._inputs))
        if torch.equal(tokens, right_tokens):
            yield Case(name, "golden-generate", relative_error([right_logits], [logits]))
        else:
            print(f"{self._model:8} {name:23} LEFT OUT: it chooses other tokens, so it is no sound port", flush=True)
            shutil.rmtree(self._folder / name)

    def _load(self, dtype: torch.dtype = torch.float32, attention: str = "eager") -> Any:
        model = self._subject.load(dtype=dtype, attn_implementation=attention).eval()
        for module in model.modules():
            if hasattr(module, "config"):
                module.config.use_cache = False
        return model

    def _place(self, name: str, fault: Fault) -> tuple[str, list[str]]:
        """The seeded module that gets the fault, and the modules that may be blamed."""
        pattern = fault.module.replace(".", r"\.").replace("#", r"\d+")
        paths = [path for path, _ in self._reference.named_modules() if re.fullmatch(pattern, path)]
        module = random.Random(f"{self._model} {name}").choice(paths)
        return module, [f"{module}.{child}".rstrip(".") for child in fault.blamed]

    def _case(self, name: str, run: Callable[[], Results]) -> Case:
        return Case(name, "golden", self._error(self._dump(name, run)))

    def _error(self, results: Results) -> float:
        return relative_error(self._golden("golden", ports.forward), results)

    def _dump(self, name: str, run: Callable[[], Results]) -> Results:
        # An interrupted recording may have left one.
        shutil.rmtree(folder := self._folder / name, ignore_errors=True)
        folder.mkdir(parents=True)
        with tenport.global_hooks.dump(folder, mode="values"):
            return run()
