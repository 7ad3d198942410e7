"""The worker that runs today's transformers with transformers, PEFT, llama.cpp or ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from decoders import read, steer
from protocol import Job, Work, best_time, serve

Step = Callable[[], Any]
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


def load(job: Job, dtype: torch.dtype) -> Any:
    """Writes the model, the first time."""
    family, head, sizes = SHAPES[job.options["model"]]
    folder, auto = Path(job.dir, job.options["model"]), getattr(transformers, "AutoModelFor" + head)
    if not folder.exists():
        small = {"num_hidden_layers": 2, "vocab_size": 256} if job.quick else {}
        config = transformers.AutoConfig.for_model(family, tie_word_embeddings=True, **sizes | small)
        auto.from_config(config, dtype=torch.bfloat16 if head == "CausalLM" else torch.float32).save_pretrained(folder)
    return auto.from_pretrained(folder, dtype=dtype).eval()


def decoder(job: Job, dtype: torch.dtype) -> tuple[Step, Any]:
    """Gives the step, and the prompts' last logits."""
    model, ids, task = load(job, dtype), torch.tensor(job.options["texts"]), job.options["task"]
    logits = read(model, ids).logits.float()
    if task.startswith("read"):
        return lambda: read(model, ids), logits
    if task == "lora":
        return adapter_step(model, ids), logits
    steer(model)

    @torch.no_grad()
    def generate() -> None:  # leaner than model.generate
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
    from llama_peer import Llama

    texts, new = job.options["texts"], job.options["new"]
    model = Llama(Path(job.dir, job.options["model"]), len(texts), len(texts[0]) + new, job.threads)
    logits = model.read(texts, 0).copy()
    if job.options["task"].startswith("read"):
        return lambda: model.read(texts, 0), logits
    return lambda: model.generate(texts, new), logits


def encoders(job: Job) -> dict[str, tuple[Step, Any]]:
    import onnxruntime

    model, path = load(job, torch.float32), str(Path(job.dir, "encoder.onnx"))
    x = (
        torch.full((job.batch, 3, 224, 224), 0.5)
        if job.options["model"] == "vit"
        else torch.tensor(job.options["texts"])
    )
    eager: Step = torch.no_grad()(lambda: model(x).logits)
    torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(path, options)

    def exported() -> Any:
        return session.run(None, {"x": x.numpy()})[0]

    return {"transformers float32": (eager, eager()), "ONNX Runtime float32": (exported, exported())}


def start(job: Job) -> Work:
    torch.set_num_threads(job.threads)
    torch.manual_seed(1)
    task, items = job.options["task"], job.batch * job.n
    if job.prepare:
        return Work(list, 0, "")
    if job.options["model"] in ("bert", "vit"):
        peers = encoders(job)
    elif task in ("read", "lora"):
        peers = {("PEFT" if task == "lora" else "transformers") + " float32": decoder(job, torch.float32)}
    else:
        peers = {"transformers bfloat16": decoder(job, torch.bfloat16), "llama.cpp bfloat16": llama(job)}
    times = {label: best_time(step, runs=1) for label, (step, _) in peers.items()} if len(peers) > 1 else {}
    print(job.task, "seconds:", times)
    label = min(peers, key=lambda name: times.get(name, 0))
    items = job.batch * job.options["new"] if task.startswith("generate") else items - job.batch * (task == "lora")
    return Work(peers[label][0], items, label, [peers[label][1]], job.batch)


if __name__ == "__main__":
    serve(start, torch.backends.cpu.get_cpu_capability().lower())
