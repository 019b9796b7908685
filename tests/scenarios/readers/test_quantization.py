import json

import pytest

from market_env.serving.deployment import Deployment
from scenarios import InputError
from scenarios.models import llm_named
from scenarios.readers.models.reading import read_model

SHAPE = {
    "num_hidden_layers": 12, "hidden_size": 1024, "num_attention_heads": 16, "num_key_value_heads": 4,
    "intermediate_size": 4096, "vocab_size": 1000,
}  # fmt: skip
QUERY, KEY, DOWN = 1024 * 1024, 1024 * 256, 1024 * 4096
ATTENTION = 2 * QUERY + 2 * KEY
LAYER = ATTENTION + 3 * DOWN


@pytest.fixture
def model(write):
    return lambda **changes: read_model(write("config.json", json.dumps(SHAPE | changes)))


@pytest.mark.parametrize(
    ("stated", "left_out"),
    [
        ({"dynamic": {"-:.*self_attn.*": {}}}, 12 * ATTENTION),
        ({"dynamic": {r"+:.*\.0\..*": {"bits": 4}, "-:.*down_proj": {}}}, 11 * DOWN),
        ({"dynamic": {r"-:model\.layers\.(0|1|11)\..*": {}}}, 3 * LAYER),
        ({"modules_in_block_to_quantize": [["mlp.up_proj", "mlp.gate_proj"], ["mlp.down_proj"]]}, 12 * ATTENTION),
        ({"block_name_to_quantize": "model.layers"}, 0),
        ({"extra_config": {"model.layers.3.self_attn.k_proj": {"bits": 16}, "lm_head": {"bits": 16}}}, KEY),
        ({"llm_int8_skip_modules": ["o_proj", "lm_head"]}, 12 * QUERY),
        ({"ignore": [r"re:.*layers\.[0-3]\.mlp.*", "re:.*shared_expert.*"]}, 4 * 3 * DOWN),
        ({"ignored_layers": ["model.language_model.layers.1", "model.layers.12.mlp"]}, LAYER),
        ({"exclude_modules": ["model.layers.1*"]}, 3 * LAYER),
        ({"modules_to_not_convert": ["gate", "vision_tower.encoder.layers.0.self_attn.q_proj"]}, 0),
    ],
)
def test_each_way_to_leave_modules_at_16_bits(model, stated, left_out):
    name = model(quantization_config={"quant_method": "gptq", "bits": 4, "group_size": -1} | stated)
    assert llm_named(name).common_bytes == left_out * 2 + (12 * LAYER - left_out) / 2


@pytest.mark.parametrize(("stated", "named"), [({"keep": ["q_proj"]}, "'keep'"), ({"ignore": ["zork"]}, "'zork'")])
def test_a_way_that_is_not_known_is_refused_by_name(model, stated, named):
    with pytest.raises(InputError, match=named):
        model(quantization_config={"quant_method": "fp8"} | stated)


@pytest.mark.parametrize("changes", [{"model_type": "glm4"}, {"quantization_config": {"quant_algo": "FP8"}}])
def test_what_needs_ampere_does_not_start_on_an_older_gpu(model, changes):
    assert Deployment("A10", model(**changes), 1).cache_gib > 0
    with pytest.raises(InputError, match="newer GPU"):
        Deployment("T4", model(**changes), 1)


def test_a_multimodal_plan_turns_the_other_inputs_off(model, cli, write, tmp_path):
    trace = write("a.csv", "time_s,prompt_tokens,output_tokens\n0,100,10\n9,100,10\n")
    for changes in ({}, {"audio_config": {"d_model": 8}}):
        model(**changes)
        plan = cli.json("serving", "plan", "--model", tmp_path, "--requests", trace, "--price", "L4=1")
        assert ("--language-model-only" in plan["best"]["vllm_flags"]) == bool(changes)
