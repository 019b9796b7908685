"""Reads a language model from its Hugging Face `config.json`, by its shape and not by its name."""
