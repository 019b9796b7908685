"""Datasheet figures for GPUs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    """The figures on one GPU's datasheet."""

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

# Compute capability, times ten. A family that is not listed is taken to be new enough for anything.
CAPABILITIES = {"pascal": 60, "volta": 70, "turing": 75, "ampere": 80, "ada": 89}
BFLOAT16_CAPABILITY = 80


def capability(gpu_name: str) -> int:
    """A GPU's compute capability, times ten, or at least Hopper's."""
    return CAPABILITIES.get(GPUS[gpu_name].family, 90)
