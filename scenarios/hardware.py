"""Datasheet figures for GPUs, and the published shapes of language models."""

from dataclasses import dataclass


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
    "T4": Gpu("turing", 15, 320, 65, 16, 70, 16, 0.1),
    "V100": Gpu("volta", 32, 900, 125, 16, 300, 150, 0.22),
    "A10": Gpu("ampere", 22.5, 600, 125, 16, 150, 32, 0.18),
    "A100": Gpu("ampere", 80, 2039, 312, 16, 400, 300, 0.5),
    "A100-SXM-40GB": Gpu("ampere", 40, 1555, 312, 16, 400, 300, 0.45),
    "A100-PCIe-40GB": Gpu("ampere", 40, 1555, 312, 16, 250, 32, 0.4),
    "L4": Gpu("ada", 22.5, 300, 121, 8, 72, 32, 0.14),
    "L40S": Gpu("ada", 45, 864, 362, 8, 350, 32, 0.35),
    "RTX-4090": Gpu("ada", 24, 1008, 165, 8, 450, 32, 0.25),
    "H100": Gpu("hopper", 80, 3350, 989, 8, 700, 450, 1.0),
    "H200": Gpu("hopper", 141, 4800, 989, 8, 700, 450, 1.15),
    "B200": Gpu("blackwell", 180, 7700, 2250, 4, 1000, 900, 2.0),
    "RTX-PRO-6000": Gpu("blackwell", 96, 1792, 468, 4, 600, 64, 0.55),
}
GPUS |= {"A100-SXM-80GB": GPUS["A100"], "H100-SXM": GPUS["H100"], "H200-SXM": GPUS["H200"]}


@dataclass(frozen=True)
class Llm:
    """A decoder with gated MLPs and untied embeddings."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    ffn_hidden: int
    vocab: int
    head_dim: int = 128
    experts: int = 1
    experts_per_token: int = 1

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
    "Llama-7B": Llm(32, 4096, 32, 32, 11008, 32000),
    "Llama-13B": Llm(40, 5120, 40, 40, 13824, 32000),
    "Llama-2-70B": Llm(80, 8192, 64, 8, 28672, 32000),
    "Llama-3-8B": Llm(32, 4096, 32, 8, 14336, 128256),
    "Llama-3-70B": Llm(80, 8192, 64, 8, 28672, 128256),
    "Llama-3.1-405B": Llm(126, 16384, 128, 8, 53248, 128256),
    "Mistral-7B": Llm(32, 4096, 32, 8, 14336, 32000),
    "Qwen2-7B": Llm(28, 3584, 28, 4, 18944, 152064),
    "Qwen2-72B": Llm(80, 8192, 64, 8, 29568, 152064),
    "Qwen3-8B": Llm(36, 4096, 32, 8, 12288, 151936),
    "Qwen3-14B": Llm(40, 5120, 40, 8, 17408, 151936),
    "Qwen3-32B": Llm(64, 5120, 64, 8, 25600, 151936),
    "gpt-oss-120b": Llm(36, 2880, 64, 8, 2880, 201088, head_dim=64, experts=128, experts_per_token=4),
}
