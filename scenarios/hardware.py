"""Datasheet figures for GPUs, and the published shapes of language models."""

import re
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Gpu:
    family: str
    memory_gib: float
    bandwidth_gb_s: float
    fp16_tflop_s: float  # dense
    narrowest_bits: int  # the narrowest float that its tensor cores multiply
    tdp_w: float
    link_gb_s: float  # to another GPU, one way
    work_rate: float  # assumed training speed, H100 = 1; sets the operator's fee


GPUS = {
    "T4": Gpu(
        family="turing",
        memory_gib=15,
        bandwidth_gb_s=320,
        fp16_tflop_s=65,
        narrowest_bits=16,
        tdp_w=70,
        link_gb_s=16,
        work_rate=0.1,
    ),
    "V100": Gpu(
        family="volta",
        memory_gib=32,
        bandwidth_gb_s=900,
        fp16_tflop_s=125,
        narrowest_bits=16,
        tdp_w=300,
        link_gb_s=150,
        work_rate=0.22,
    ),
    "A10": Gpu(
        family="ampere",
        memory_gib=22.5,
        bandwidth_gb_s=600,
        fp16_tflop_s=125,
        narrowest_bits=16,
        tdp_w=150,
        link_gb_s=32,
        work_rate=0.18,
    ),
    "A100": Gpu(
        family="ampere",
        memory_gib=80,
        bandwidth_gb_s=2039,
        fp16_tflop_s=312,
        narrowest_bits=16,
        tdp_w=400,
        link_gb_s=300,
        work_rate=0.5,
    ),
    "A100-SXM-40GB": Gpu(
        family="ampere",
        memory_gib=40,
        bandwidth_gb_s=1555,
        fp16_tflop_s=312,
        narrowest_bits=16,
        tdp_w=400,
        link_gb_s=300,
        work_rate=0.45,
    ),
    "A100-PCIe-40GB": Gpu(
        family="ampere",
        memory_gib=40,
        bandwidth_gb_s=1555,
        fp16_tflop_s=312,
        narrowest_bits=16,
        tdp_w=250,
        link_gb_s=32,
        work_rate=0.4,
    ),
    "L4": Gpu(
        family="ada",
        memory_gib=22.5,
        bandwidth_gb_s=300,
        fp16_tflop_s=121,
        narrowest_bits=8,
        tdp_w=72,
        link_gb_s=32,
        work_rate=0.14,
    ),
    "L40S": Gpu(
        family="ada",
        memory_gib=45,
        bandwidth_gb_s=864,
        fp16_tflop_s=362,
        narrowest_bits=8,
        tdp_w=350,
        link_gb_s=32,
        work_rate=0.35,
    ),
    "RTX-4090": Gpu(
        family="ada",
        memory_gib=24,
        bandwidth_gb_s=1008,
        fp16_tflop_s=165,
        narrowest_bits=8,
        tdp_w=450,
        link_gb_s=32,
        work_rate=0.25,
    ),
    "H100": Gpu(
        family="hopper",
        memory_gib=80,
        bandwidth_gb_s=3350,
        fp16_tflop_s=989,
        narrowest_bits=8,
        tdp_w=700,
        link_gb_s=450,
        work_rate=1.0,
    ),
    "H200": Gpu(
        family="hopper",
        memory_gib=141,
        bandwidth_gb_s=4800,
        fp16_tflop_s=989,
        narrowest_bits=8,
        tdp_w=700,
        link_gb_s=450,
        work_rate=1.15,
    ),
    "B200": Gpu(
        family="blackwell",
        memory_gib=180,
        bandwidth_gb_s=7700,
        fp16_tflop_s=2250,
        narrowest_bits=4,
        tdp_w=1000,
        link_gb_s=900,
        work_rate=2.0,
    ),
    "RTX-PRO-6000": Gpu(
        family="blackwell",
        memory_gib=96,
        bandwidth_gb_s=1792,
        fp16_tflop_s=468,
        narrowest_bits=4,
        tdp_w=600,
        link_gb_s=64,
        work_rate=0.55,
    ),
}
GPUS |= {"A100-SXM-80GB": GPUS["A100"], "H100-SXM": GPUS["H100"], "H200-SXM": GPUS["H200"]}
BUNDLED_GPUS = tuple(GPUS)  # users add their own to GPUS


@dataclass(frozen=True)
class Llm:
    """A decoder with gated MLPs."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    ffn_hidden: int
    vocab: int
    head_dim: int = 128
    experts: int = 1
    experts_per_token: int = 1
    embeddings: int = 2  # 1 if the input's and the output's are tied

    def named(self, label: str) -> str:
        """A name that holds the shape, so that a scenario or a record needs no file beside it."""
        shape = ",".join(f"{key}={value}" for key, value in asdict(self).items())
        return f"{re.sub(r'[^A-Za-z0-9._-]', '', label)[:60]}({shape})"

    @property
    def embedding_params(self) -> int:
        return self.vocab * self.hidden

    @property
    def attention_params(self) -> int:
        return self.layers * 2 * self.hidden * self.head_dim * (self.heads + self.kv_heads)

    @property
    def expert_params(self) -> int:
        return self.layers * 3 * self.hidden * self.ffn_hidden


LLMS = {
    "Llama-7B": Llm(layers=32, hidden=4096, heads=32, kv_heads=32, ffn_hidden=11008, vocab=32000),
    "Llama-13B": Llm(layers=40, hidden=5120, heads=40, kv_heads=40, ffn_hidden=13824, vocab=32000),
    "Llama-2-70B": Llm(layers=80, hidden=8192, heads=64, kv_heads=8, ffn_hidden=28672, vocab=32000),
    "Llama-3-8B": Llm(layers=32, hidden=4096, heads=32, kv_heads=8, ffn_hidden=14336, vocab=128256),
    "Llama-3-70B": Llm(layers=80, hidden=8192, heads=64, kv_heads=8, ffn_hidden=28672, vocab=128256),
    "Llama-3.1-405B": Llm(layers=126, hidden=16384, heads=128, kv_heads=8, ffn_hidden=53248, vocab=128256),
    "Mistral-7B": Llm(layers=32, hidden=4096, heads=32, kv_heads=8, ffn_hidden=14336, vocab=32000),
    "Qwen2-7B": Llm(layers=28, hidden=3584, heads=28, kv_heads=4, ffn_hidden=18944, vocab=152064),
    "Qwen2-72B": Llm(layers=80, hidden=8192, heads=64, kv_heads=8, ffn_hidden=29568, vocab=152064),
    "Qwen3-8B": Llm(layers=36, hidden=4096, heads=32, kv_heads=8, ffn_hidden=12288, vocab=151936),
    "Qwen3-14B": Llm(layers=40, hidden=5120, heads=40, kv_heads=8, ffn_hidden=17408, vocab=151936),
    "Qwen3-32B": Llm(layers=64, hidden=5120, heads=64, kv_heads=8, ffn_hidden=25600, vocab=151936),
    "gpt-oss-120b": Llm(
        layers=36,
        hidden=2880,
        heads=64,
        kv_heads=8,
        ffn_hidden=2880,
        vocab=201088,
        head_dim=64,
        experts=128,
        experts_per_token=4,
    ),
}


def llm_named(name: str) -> Llm | None:
    """A bundled model, or one that `Llm.named` wrote."""
    if name in LLMS or not re.fullmatch(r"[\w.-]*\((\w+=[1-9]\d{0,7}[,)])+", name):
        return LLMS.get(name)
    try:
        model = Llm(**{key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", name)})
    except TypeError:
        return None
    return model if model.experts_per_token <= model.experts else None
