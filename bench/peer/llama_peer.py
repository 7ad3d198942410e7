"""Runs a model that transformers saved with llama.cpp, on the same bfloat16 weights."""

import json
from pathlib import Path
from typing import Any

import gguf
import llama_cpp as ll
import numpy as np
import torch
from safetensors.torch import load_file


def convert(folder: Path, path: Path) -> None:
    c = json.loads((folder / "config.json").read_text())
    family, depth = c["model_type"], c["head_dim"]
    out = gguf.GGUFWriter(path, family)
    out.add_block_count(c["num_hidden_layers"])
    out.add_context_length(c["max_position_embeddings"])
    out.add_embedding_length(c["hidden_size"])
    out.add_feed_forward_length(c["intermediate_size"])
    out.add_head_count(c["num_attention_heads"])
    out.add_head_count_kv(c["num_key_value_heads"])
    out.add_key_length(depth)
    out.add_value_length(depth)
    out.add_layer_norm_rms_eps(c["rms_norm_eps"])
    out.add_rope_freq_base(c["rope_parameters"]["rope_theta"])
    out.add_vocab_size(c["vocab_size"])
    out.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], c["num_hidden_layers"])
    for name, x in load_file(folder / "model.safetensors").items():
        if family == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):  # it turns neighbouring features
            x = x.view(-1, 2, depth // 2, x.shape[1]).transpose(1, 2).reshape(x.shape)
        own = str(names.get_name(name, try_suffixes=[".weight"]))
        if x.dim() == 1:
            out.add_tensor(own, x.float().numpy())
        else:
            out.add_tensor(own, x.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


QUIET = ll.llama_log_callback(lambda *_: None)


class Llama:
    def __init__(self, folder: Path, texts: int, length: int, threads: int) -> None:
        path = folder / "model.gguf"
        if not path.exists():
            convert(folder, path)
        ll.llama_log_set(QUIET, None)
        ll.llama_backend_init()
        self.model = ll.llama_model_load_from_file(bytes(path), ll.llama_model_default_params())
        options = ll.llama_context_default_params()
        options.n_ctx, options.n_seq_max, options.n_threads, options.n_threads_batch = (
            texts * length,
            texts,
            threads,
            threads,
        )
        self.context = ll.llama_init_from_model(self.model, options)
        self.batch = ll.llama_batch_init(texts * length, 0, 1)
        self.vocabulary = ll.llama_vocab_n_tokens(ll.llama_model_get_vocab(self.model))

    def read(self, texts: list[list[int]], start: int) -> Any:
        """Gives each text's last logits. Its tokens follow start others."""
        if start == 0:
            ll.llama_memory_clear(ll.llama_get_memory(self.context), False)
        b, n = self.batch, 0
        for text, ids in enumerate(texts):
            for at, token in enumerate(ids):
                b.token[n], b.pos[n], b.n_seq_id[n], b.seq_id[n][0], b.logits[n] = (
                    token,
                    start + at,
                    1,
                    text,
                    at == len(ids) - 1,
                )
                n += 1
        b.n_tokens = n
        if ll.llama_decode(self.context, b) != 0:
            raise RuntimeError("llama.cpp could not read the batch")
        return np.ctypeslib.as_array(ll.llama_get_logits(self.context), (len(texts), self.vocabulary))

    def generate(self, texts: list[list[int]], new: int) -> None:
        logits = self.read(texts, 0)
        for step in range(new - 1):
            logits = self.read(logits.argmax(-1)[:, None].tolist(), len(texts[0]) + step)
