"""guiderail inside vLLM and transformers. Nothing here runs until it is switched on. See docs/guiderail-vllm.md."""
