"""Transformer models. torch and transformers are imported only when one runs."""
