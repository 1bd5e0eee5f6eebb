"""guiderail as a structured-output backend, from vLLM 0.17. `seams.py` lists the names of vLLM's that it relies on."""
