"""The files of a Granite checkpoint with random weights, small enough to convert and run in a moment."""

import json

import numpy as np

WIDTH = 64
MARKERS = ["<|end_of_text|>", "<tool_call>", "</tool_call>"]
VOCABULARY = 256 + len(MARKERS)
CONFIG = {
    "model_type": "granitemoehybrid",
    "layer_types": ["attention"],
    "position_embedding_type": "rope",
    "hidden_act": "silu",
    "hidden_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "vocab_size": VOCABULARY,
    "eos_token_id": 256,
    "tie_word_embeddings": False,
    "rope_theta": 10_000,
    "rms_norm_eps": 1e-5,
    **dict.fromkeys(["attention_multiplier", "embedding_multiplier", "residual_multiplier", "logits_scaling"], 1),
}
SHAPES = {
    "model.embed_tokens": (VOCABULARY, WIDTH),
    "model.layers.0.input_layernorm": (WIDTH,),
    **{f"model.layers.0.self_attn.{part}_proj": (WIDTH, WIDTH) for part in "qkvo"},
    "model.layers.0.post_attention_layernorm": (WIDTH,),
    "model.layers.0.shared_mlp.input_linear": (2 * WIDTH, WIDTH),
    "model.layers.0.shared_mlp.output_linear": (WIDTH, WIDTH),
    "model.norm": (WIDTH,),
    "lm_head": (VOCABULARY, WIDTH),
}


def checkpoint_files(seed=0):
    """Each byte of the messages is one token of the prompt."""
    return {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": _tokenizer(),
        "chat_template.jinja": b"{% for message in messages %}\n{{ message.content }}{% endfor %}\n",
        "model.safetensors": _weights(np.random.default_rng(seed)),
    }


def _tokenizer():
    # A byte-level vocabulary spells the 68 bytes that are blank or unprintable with letters from U+0100 on.
    alphabet = [*range(33, 127), *range(161, 173), *range(174, 256 + 68)]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    tokenizer = {
        "added_tokens": [{"id": id, "content": marker, **flags} for id, marker in enumerate(MARKERS, 256)],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": {chr(code): id for id, code in enumerate(alphabet)}, "merges": []},
    }
    return json.dumps(tokenizer).encode()


def _weights(random):
    index, data = {}, b""
    for name, shape in SHAPES.items():
        tensor = (random.standard_normal(shape, np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()
        index[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [len(data), len(data + tensor)]}
        data += tensor
    header = json.dumps(index).encode()
    return len(header).to_bytes(8, "little") + header + data
