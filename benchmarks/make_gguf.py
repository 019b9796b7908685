"""Downloads SmolLM2-135M-Instruct (Hugging Face, Apache-2.0) and writes it for llama.cpp: make_gguf.py FILE"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetched(name):
    return Path(hf_hub_download(MODEL, name))


def describe(writer, config):
    for key, add in {
        "num_hidden_layers": writer.add_block_count,
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
    }.items():
        add(config[key])


def add_tokenizer(writer):
    fetched("tokenizer_config.json")  # SpecialVocab finds it in the folder
    path = fetched("tokenizer.json")
    tokenizer = json.loads(path.read_text())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    control = {own["id"] for own in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[at] for at in range(len(by_id))])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if at in control else gguf.TokenType.NORMAL for at in range(len(by_id))]
    )
    gguf.SpecialVocab(path.parent, load_merges=True).add_to_gguf(writer)


def add_weights(writer, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size, q8 = config["hidden_size"] // config["num_attention_heads"], gguf.GGMLQuantizationType.Q8_0
    for name, tensor in load_file(fetched("model.safetensors")).items():
        if ".q_proj" in name or ".k_proj" in name:  # llama.cpp rotates neighbours, not the halves of a head
            tensor = tensor.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
        values, name = tensor.float().numpy(), names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, q8), raw_dtype=q8)


if __name__ == "__main__":
    out, shape = gguf.GGUFWriter(sys.argv[1], "llama"), json.loads(fetched("config.json").read_text())
    describe(out, shape)
    add_tokenizer(out)
    add_weights(out, shape)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    Path(sys.argv[1]).with_name("config.json").write_text(json.dumps(shape))
