"""A config.json is read by its shape. Expected sizes are the publishers', or counted by hand."""

import json

import pytest
from pytest import approx

from market_env.serving.deployment import Deployment
from scenarios import InputError
from scenarios.models import LLMS, llm_named
from scenarios.readers.models.reading import read_model

PLAIN = {
    "model_type": "never_heard_of", "num_hidden_layers": 8, "hidden_size": 1024, "num_attention_heads": 16,
    "num_key_value_heads": 4, "intermediate_size": 4096, "vocab_size": 1000, "max_position_embeddings": 4096,
}  # fmt: skip
ATTENTION = 8 * 2 * 1024 * 64 * (16 + 4)
MLPS = 8 * 3 * 1024 * 4096
EXPERTS = {"num_experts": 10, "num_experts_per_tok": 2, "moe_intermediate_size": 512}
ROUTED = 8 * 10 * 3 * 1024 * 512


@pytest.fixture
def model(write):
    return lambda **changes: llm_named(read_model(write("config.json", json.dumps(PLAIN | changes))))


@pytest.mark.parametrize(
    ("name", "billions", "active_billions", "token_bytes", "window_token_bytes"),
    [
        ("DeepSeek-V3", 671, 37, 61 * (512 + 64) * 2, 0),
        ("Llama-4-Scout-17B-16E-Instruct", 109, 17, 12 * 2 * 8 * 128 * 2, 36 * 2 * 8 * 128 * 2),
        ("Qwen3-235B-A22B-NVFP4", 235, 22, 94 * 2 * 4 * 128 * 2, 0),
        ("Qwen3-32B-FP8", 32.8, 32.8, 64 * 2 * 8 * 128 * 2, 0),
        ("Qwen3-VL-8B-Instruct", 8.77, 8, 36 * 2 * 8 * 128 * 2, 0),
        ("Qwen3.5-27B", 27, 27, 16 * 2 * 4 * 256 * 2, 0),
        ("gemma-4-26B-A4B", 26, 4, 5 * 2 * 2 * 512 * 2, 25 * 2 * 8 * 256 * 2),
        ("gpt-oss-20b", 20.9, 3.6, 12 * 2 * 8 * 64 * 2, 12 * 2 * 8 * 64 * 2),
    ],
)
def test_public_configs_have_their_published_sizes_and_are_planned(
    data, cli, write, name, billions, active_billions, token_bytes, window_token_bytes
):
    path = data / f"models/{name}.json"
    read = llm_named(read_model(path))
    assert read.params == approx(billions * 1e9, rel=0.02)
    assert read.active_params + read.embedding_params == approx(active_billions * 1e9, rel=0.06)
    assert (2 * read.full_values_per_token(), 2 * read.window_values_per_token()) == (token_bytes, window_token_bytes)
    trace = write("trace.csv", "arrival_s,prompt_tokens,output_tokens\n0,500,50\n9,400,60\n")
    assert cli.json("serving", "plan", "--model", path, "--requests", trace, "--price", "H200=3")["best"]["gpus"] <= 8


def test_a_nested_config_of_an_unknown_family_is_read(model, write):
    nested = llm_named(read_model(write("nested.json", json.dumps({"model_type": "x", "text_config": PLAIN}))))
    assert nested == model() and nested.params == ATTENTION + MLPS + 2 * 1000 * 1024


def test_dense_layers_and_shared_and_routed_experts_are_counted_apart(model):
    read = model(**EXPERTS, first_k_dense_replace=2, n_shared_experts=3)
    assert read.routed_params == ROUTED * 6 // 8
    assert read.common_params == ATTENTION + MLPS * 2 // 8 + 6 * 3 * 3 * 1024 * 512


def test_a_latent_cache_is_copied_to_each_gpu_and_a_window_stops_growing(model):
    latent = model(kv_lora_rank=256, qk_rope_head_dim=32, qk_nope_head_dim=64, v_head_dim=64)
    assert [latent.full_values_per_token(tp) for tp in (1, 4)] == [8 * 288, 4 * 8 * 288]
    sliding = model(sliding_window=100, layer_types=["sliding_attention"] * 6 + ["full_attention"] * 2)
    layer_bytes = 2 * 4 * 64 * 2
    cached = Deployment("H100", sliding.named("m"), 1)
    assert 1000 * cached.cache_bytes_per_token(1000) == approx((2 * 1000 + 6 * 100) * layer_bytes)
    assert model(sliding_window=100, use_sliding_window=False) == model()


def test_a_recurrent_layer_keeps_a_state_and_no_tokens(model):
    read = model(hybrid_override_pattern="M-*-", mamba_num_heads=8, mamba_head_dim=64, ssm_state_size=16, n_groups=2)
    assert (read.layers, read.full_layers) == (4, 1)
    assert read.state_bytes == 2 * (8 * 64 * 16 + 3 * (512 + 2 * 2 * 16))


@pytest.mark.parametrize(
    ("changes", "stated", "common_bits", "routed_bits"),
    [
        ({}, {"quant_method": "fp8"}, 8 * (ATTENTION + MLPS), 0),
        ({}, {"quant_method": "awq", "bits": 4, "group_size": 128}, (4 + 20 / 128) * (ATTENTION + MLPS), 0),
        (EXPERTS, {"quant_method": "mxfp4"}, 16 * ATTENTION, 4.25 * ROUTED),
        (
            EXPERTS,
            {"quant_algo": "NVFP4", "ignore": ["lm_head", "model.layers.0.*", "model.layers.1.mlp.gate"]},
            ATTENTION * (16 + 7 * 4.5) / 8,
            ROUTED * (16 + 7 * 4.5) / 8,
        ),
        (
            {},
            {
                "quant_method": "compressed-tensors",
                "config_groups": {"g": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32}}},
                "ignore": ["re:.*self_attn.*"],
            },
            16 * ATTENTION + 4.5 * MLPS,
            0,
        ),
    ],
)
def test_a_quantized_checkpoint_takes_what_its_fields_say(model, changes, stated, common_bits, routed_bits):
    read = model(**changes, quantization_config=stated)
    assert (read.common_bytes, read.routed_bytes) == (approx(common_bits / 8), approx(routed_bits / 8))


def test_a_files_name_changes_nothing_and_nvidias_file_beside_a_config_counts(model, write):
    assert llm_named(read_model(write("Llama-70B-FP8.json", json.dumps(PLAIN)))) == model()
    write("hf_quant_config.json", json.dumps({"quantization": {"quant_algo": "FP8"}}))
    assert model().checkpoint_bits == 8


def test_the_bundled_gpt_oss_is_its_published_checkpoint(model):
    read = model(
        model_type="gpt_oss", num_hidden_layers=36, hidden_size=2880, num_attention_heads=64, num_key_value_heads=8,
        head_dim=64, intermediate_size=2880, vocab_size=201088, num_local_experts=128, num_experts_per_tok=4,
        max_position_embeddings=131072, quantization_config={"quant_method": "mxfp4"},
    )  # fmt: skip
    assert read == LLMS["gpt-oss-120b"]
    assert Deployment("H100", "gpt-oss-120b", 1).weight_gib == approx(60.8, rel=0.005)  # as its model card has it


@pytest.mark.parametrize(
    ("changes", "feature"),
    [
        ({"is_encoder_decoder": True}, "an encoder and a decoder"),
        ({"compress_ratios": [4]}, "compressed attention"),
        ({"layer_types": ["conv"] * 8}, "layers of the kind 'conv'"),
        ({"mamba_d_state": 16, "attn_layer_period": 4}, "state-space layers"),
        ({"quantization_config": {"quant_method": "aqlm"}}, "quantization by 'aqlm'"),
        ({"architectures": ["BertForMaskedLM"]}, "does not generate text"),
        ({"num_experts": 4}, "0 of 4 experts"),
        ({"hidden_size": None}, "hidden_size"),
    ],
)
def test_what_cannot_be_modelled_is_named(model, changes, feature):
    with pytest.raises(InputError, match=feature):
        model(**changes)


def test_a_name_stored_by_an_earlier_release_keeps_its_shape():
    stored = "m(layers=8,hidden=1024,heads=16,kv_heads=4,ffn_hidden=4096,vocab=1000,head_dim=64,experts=1,"
    assert llm_named(stored + "experts_per_token=1,embeddings=2)").common_params == ATTENTION + MLPS
