"""dump.py TIMER records real models' ops, and has dump.cpp's program time dumps of them."""

import subprocess
import sys
import tempfile

import timm
import torch
import transformers

import tenport

torch.manual_seed(0)
resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
gpt = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
for name, model, x in [
    ("resnet18, one image", resnet, torch.randn(1, 3, 224, 224)),
    ("distilgpt2, 128 tokens", gpt, torch.randint(50_000, (1, 128))),
    ("ops on 1 KiB each", torch.nn.Sequential(*[torch.nn.Softsign()] * 1000), torch.randn(256)),
]:
    with tempfile.TemporaryDirectory() as folder:
        with torch.no_grad(), tenport.global_hooks.dump(f"{folder}/recorded", mode="values"), tenport.trace.torch():
            model.eval()(x)
        print(name, flush=True)
        subprocess.run([sys.argv[1], f"{folder}/recorded", folder], check=True)
