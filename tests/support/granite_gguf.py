"""The embedded model's checkpoint as a GGUF file, for llama.cpp. Its own converter would need torch."""

import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

from toolcast._local.checkpoint import Checkpoint, widen

MODEL = "ibm-granite/granite-4.0-350m"


def write_gguf(path):
    config = json.loads(_file("config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "granite")
    _add_shape(writer, config)
    _add_tokenizer(writer, config)
    for name, tensor in _tensors(Checkpoint(_file("model.safetensors")), config):
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(f"{name}.weight", gguf.quantize(widen(np.asarray(tensor)), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _file(name):
    return Path(hf_hub_download(MODEL, name))


def _add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer, config):
    tokenizer = json.loads(_file("tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for this tokenizer's splitting rule
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_file("chat_template.jinja").read_text("utf-8"))


def _tensors(checkpoint, config):
    yield "token_embd", checkpoint["model.embed_tokens.weight"]
    yield "output_norm", checkpoint["model.norm.weight"]
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        q, k, v, o = (checkpoint[f"{layer}.self_attn.{part}_proj.weight"] for part in "qkvo")
        gate, up = np.split(checkpoint[f"{layer}.shared_mlp.input_linear.weight"], 2)
        parts = {
            "attn_norm": checkpoint[f"{layer}.input_layernorm.weight"],
            "attn_q": _paired(q, config["num_attention_heads"]),
            "attn_k": _paired(k, config["num_key_value_heads"]),
            "attn_v": v,
            "attn_output": o,
            "ffn_norm": checkpoint[f"{layer}.post_attention_layernorm.weight"],
            "ffn_gate": gate,
            "ffn_up": up,
            "ffn_down": checkpoint[f"{layer}.shared_mlp.output_linear.weight"],
        }
        yield from ((f"blk.{index}.{name}", tensor) for name, tensor in parts.items())


def _paired(weight, heads):
    """The checkpoint rotates the two halves of a head against each other, and llama.cpp rotates neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
