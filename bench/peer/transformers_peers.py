"""The worker that runs today's transformers with transformers, its wrappers, PEFT, llama.cpp or ONNX Runtime."""

import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers

from decoders import steer
from engines import COMPILE, ORT, Choice, fastest, held_to_avx2
from protocol import Job, Work, serve

Step = Callable[[], Any]
PLAIN, LENS, NNSIGHT, LLAMA = "transformers", "TransformerLens", "nnsight", "llama.cpp"
SHAPES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "smol": (
        "llama",
        "CausalLM",
        {
            "vocab_size": 49152,
            "hidden_size": 576,
            "intermediate_size": 1536,
            "num_hidden_layers": 30,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
        },
    ),
    "qwen": (
        "qwen3",
        "CausalLM",
        {
            "hidden_size": 1024,
            "intermediate_size": 3072,
            "num_hidden_layers": 28,
            "num_attention_heads": 16,
            "num_key_value_heads": 8,
        },
    ),
    "bert": ("bert", "SequenceClassification", {}),
    "vit": ("vit", "ImageClassification", {}),
}


def written(job: Job) -> Path:
    """Gives the model's folder, which it writes the first time."""
    family, head, sizes = SHAPES[job.options["model"]]
    folder = Path(job.options["folder"])
    if not folder.exists():
        small = {"num_hidden_layers": 2, "vocab_size": 256} if job.quick else {}
        config = transformers.AutoConfig.for_model(family, tie_word_embeddings=True, **sizes | small)
        dtype, draft = torch.bfloat16 if head == "CausalLM" else torch.float32, folder.with_suffix(".draft")
        getattr(transformers, "AutoModelFor" + head).from_config(config, dtype=dtype).save_pretrained(draft)
        draft.replace(folder)
    return folder


def load(job: Job, dtype: torch.dtype) -> Any:
    auto = getattr(transformers, "AutoModelFor" + SHAPES[job.options["model"]][1])
    return auto.from_pretrained(written(job), dtype=dtype).eval()


def reader(job: Job, library: str, model: Any, ids: torch.Tensor) -> Step:
    """Keeps each block's output, and gives the last logits."""
    if library == LENS:
        from transformer_lens.model_bridge import TransformerBridge

        bridge = TransformerBridge.boot_transformers(str(written(job)), hf_model=model, tokenizer=no_tokenizer())
        names = [f"blocks.{layer}.hook_resid_post" for layer in range(bridge.cfg.n_layers)]
        return lambda: bridge.run_with_cache(ids, names_filter=names, use_cache=False, logits_to_keep=1)[0]
    if library == NNSIGHT:
        from nnsight import NNsight

        traced = NNsight(model)

        def trace() -> Any:
            with traced.trace(ids, use_cache=False, logits_to_keep=1):
                for layer in traced.model.layers:
                    layer.output.save()
                logits = traced.output.logits.save()
            return logits

        return trace
    run = torch.compile(model, dynamic=False, options={"freezing": True}) if library == COMPILE else model
    return lambda: run(ids, use_cache=False, logits_to_keep=1, output_hidden_states=True).logits


def no_tokenizer() -> Any:
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({"end": 0}, "end"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="end", eos_token="end")


def decoder(job: Job, library: str, dtype: torch.dtype) -> tuple[Step, Any]:
    """Gives the step, and the prompts' last logits."""
    model, ids, task = load(job, dtype), torch.tensor(job.options["texts"]), job.options["task"]
    read: Step = torch.no_grad()(reader(job, library, model, ids))
    logits = read().float()
    if task.startswith("read"):
        return read, logits
    if task == "lora":
        return adapter_step(model, ids), logits
    steer(model)

    @torch.no_grad()
    def generate() -> None:  # leaner than model.generate, which the wrappers call
        tokens, past = ids, None
        for _ in range(job.options["new"]):
            out = model(tokens, past_key_values=past, logits_to_keep=1)
            tokens, past = out.logits.argmax(-1), out.past_key_values

    return generate, logits


def adapter_step(base: Any, ids: torch.Tensor) -> Step:
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(base, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
    optimiser = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 1e-4, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        logits = model(ids[:, :-1], use_cache=False).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten()).backward()
        optimiser.step()

    return step


def llama(job: Job) -> tuple[Step, Any]:
    """It is not steered, and keeps no activations."""
    if "llama" in job.options:
        sys.path.insert(0, job.options["llama"])
    from llama_peer import Llama

    texts, new = job.options["texts"], job.options["new"]
    model = Llama(written(job), len(texts), len(texts[0]) + new, job.threads)
    logits = model.read(texts, 0).copy()
    if job.options["task"].startswith("read"):
        return lambda: model.read(texts, 0), logits
    return lambda: model.generate(texts, new), logits


def encoder(job: Job, library: str) -> tuple[Step, Any]:
    import onnxruntime

    model, path = load(job, torch.float32), written(job) / "encoder.onnx"
    x = (
        torch.full((job.batch, 3, 224, 224), 0.5)
        if job.options["model"] == "vit"
        else torch.tensor(job.options["texts"])
    )
    if library != ORT:
        run = torch.compile(model, dynamic=False, options={"freezing": True}) if library == COMPILE else model
        step: Step = torch.no_grad()(lambda: run(x).logits)
        return step, step()
    if not path.exists():
        torch.onnx.export(model, (x,), path.with_suffix(".draft"), input_names=["x"], dynamo=False)
        path.with_suffix(".draft").replace(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(path, options)

    def exported() -> Any:
        return session.run(None, {"x": x.numpy()})[0]

    return exported, exported()


def engines_for(job: Job) -> list[str]:
    """Each is a type, and then a library."""
    task = job.options["task"]
    if job.options["model"] in ("bert", "vit"):
        return [f"float32 {library}" for library in (PLAIN, COMPILE, ORT)]
    if task == "lora":
        return ["float32 PEFT"]
    # Without 16-bit products, PyTorch is at its best in float32.
    best = "float32" if task == "read" or held_to_avx2() else "bfloat16"
    libraries = [PLAIN, LENS, NNSIGHT, COMPILE] if task.startswith("read") else [PLAIN]
    return [f"{best} {library}" for library in libraries] + [f"bfloat16 {LLAMA}"] * (task != "read")


def start(job: Job) -> Work:
    torch.compiler.reset()
    torch.set_num_threads(job.threads)
    torch.manual_seed(1)
    task, items = job.options["task"], job.batch * job.n
    items = job.batch * job.options["new"] if task.startswith("generate") else items - job.batch * (task == "lora")
    written(job)

    @lru_cache(maxsize=1)
    def build(choice: Choice) -> tuple[Step, Any]:
        dtype, library = choice[0].split(" ", 1)
        if library == LLAMA:
            return llama(job)
        if job.options["model"] in ("bert", "vit"):
            return encoder(job, library)
        return decoder(job, library, getattr(torch, dtype))

    choice = fastest(job, job.task, [(engine, items) for engine in engines_for(job)], lambda c: build(c)[0])
    if job.prepare:
        return Work(list, 0, "")
    step, logits = build(choice)
    return Work(step, items, choice[0], [logits], job.batch)


if __name__ == "__main__":
    serve(start, torch.backends.cpu.get_cpu_capability().lower())
