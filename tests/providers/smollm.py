"""SmolLM2-135M-Instruct as a GGUF file. The hub has its weights as safetensors, so they are converted once."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smollm_gguf():
    """In its own process: huggingface_hub reads its settings once, and here an offline test may have come first."""
    done = subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, text=True, check=True)
    return Path(done.stdout.splitlines()[-1])


def _converted_once():
    from huggingface_hub import cached_assets_path, snapshot_download

    target = cached_assets_path("turnkeep", "tests") / "SmolLM2-135M-Instruct-Q8_0.gguf"
    if not target.exists():
        partial = target.with_suffix(f".{os.getpid()}.partial")
        _convert(Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"])), partial)
        partial.replace(target)
    return target


def _convert(folder, target):
    import gguf

    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _tensors(folder / "model.safetensors"):
        if heads := rotated.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring pairs, transformers halves
            weights = weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(path):
    """NumPy has no bfloat16, which is the upper half of a float32."""
    from safetensors import deserialize

    for name, tensor in deserialize(path.read_bytes()):
        halves = np.frombuffer(tensor["data"], np.uint16).reshape(tensor["shape"])
        yield name, (halves.astype(np.uint32) << 16).view(np.float32)


if __name__ == "__main__":
    print(_converted_once())
