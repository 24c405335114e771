"""A folder that `tenport convert` writes loads in the library that made its source, and gives the same outputs."""

import json
import shutil

import diffusers
import peft
import pytest
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense

import tenport
from command import command

ORIGINALS = ["*.json", "*.txt", "model.safetensors"]


@pytest.fixture(autouse=True)
def seeded_and_cleared(tmp_path):
    torch.manual_seed(0)
    with torch.no_grad():
        yield
    shutil.rmtree(tmp_path)


def assert_same_outputs(source, tmp_path, run):
    """Exactly, as it is converted by default, and after a cast to within bfloat16's rounding."""
    expected = run(source)
    command("convert", source, tmp_path / "same")
    assert torch.equal(run(tmp_path / "same"), expected)
    command("convert", source, tmp_path / "half", "--dtype", "bfloat16")
    for file in tmp_path.glob("half/**/*.safetensors"):
        assert "float32" not in {tensor.dtype for tensor in tenport.load(file).values()}
    assert 0 < (run(tmp_path / "half") - expected).norm() / expected.norm() < 0.05


def embed(folder):
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": torch.float32})
    return model.encode(["A tensor crosses the boundary.", "Hello"], convert_to_tensor=True)


def test_sentence_transformers(tmp_path):
    source = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=ORIGINALS)
    assert_same_outputs(source, tmp_path, embed)

    # With weights in a sub-folder, whose config takes no key that it does not know.
    (model := SentenceTransformer(source, device="cpu")).append(Dense(384, 16))
    model.save(str(tmp_path / "dense/source"), create_model_card=False)
    assert_same_outputs(tmp_path / "dense/source", tmp_path / "dense", embed)


def test_whisper(tmp_path):
    def logits(folder):
        processor = transformers.AutoProcessor.from_pretrained(folder)
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder, dtype=torch.float32)
        assert model.generation_config.lang_to_id and processor.tokenizer.normalize("Colour") == "color"
        sound = processor(torch.arange(16_000).mul(0.1).sin().numpy(), sampling_rate=16_000, return_tensors="pt")
        return model(**sound, decoder_input_ids=processor.tokenizer("Hello", return_tensors="pt").input_ids).logits

    assert_same_outputs(snapshot_download("openai/whisper-tiny", allow_patterns=ORIGINALS), tmp_path, logits)


def test_timm(tmp_path):
    source, image = snapshot_download("timm/resnet18.a1_in1k", allow_patterns=ORIGINALS), torch.randn(1, 3, 64, 64)
    assert_same_outputs(source, tmp_path, lambda folder: timm.create_model(f"local-dir:{folder}", True).eval()(image))


@pytest.mark.parametrize("variant", [None, "ema"])
def test_a_diffusers_pipeline(tmp_path, variant):
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [32]}
    pipeline = diffusers.DDIMPipeline(diffusers.UNet2DModel(sample_size=8, **blocks), diffusers.DDIMScheduler())
    pipeline.save_pretrained(source := tmp_path / "source")
    pipeline.unet.conv_out.weight.neg_()
    pipeline.save_pretrained(source, variant="ema", max_shard_size="300KB")

    def image(folder):
        pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, variant=variant)
        return torch.tensor(pipeline(generator=torch.manual_seed(0), num_inference_steps=2, output_type="np").images)

    assert_same_outputs(source, tmp_path, image)
    command("convert", source, tmp_path / "cut", "--shard-size", "200kB")
    assert torch.equal(image(tmp_path / "cut"), image(source))


def small_llama():
    sizes = {"vocab_size": 32, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes))


def test_a_lora_adapter(tmp_path):
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    peft.get_peft_model(small_llama(), config).save_pretrained(source := tmp_path / "source")

    def logits(folder):
        return peft.PeftModel.from_pretrained(small_llama(), folder)(torch.arange(8)[None]).logits

    assert_same_outputs(source, tmp_path, logits)


@pytest.mark.parametrize("options", [[], ["--shard-size", "2kB"]])
def test_a_config_that_names_its_weights(tmp_path, options):
    (model := small_llama()).save_pretrained(source := tmp_path / "source")
    tenport.save(source / "hf.safetensors", {name: value + 1 for name, value in model.state_dict().items()})
    config = json.loads((source / "config.json").read_text()) | {"transformers_weights": "hf.safetensors"}
    (source / "config.json").write_text(json.dumps(config))
    command("convert", source, tmp_path / "out", *options)
    loaded = transformers.LlamaForCausalLM.from_pretrained(tmp_path / "out")
    assert torch.equal(loaded.lm_head.weight, model.lm_head.weight + 1)
