"""Chat templates of our own, for the hermes and qwen3 parsers."""

CALL = '<tool_call>\n{"name": "{{ it.name }}", "arguments": {{ it.arguments | tojson }}}\n</tool_call>'
THINKING = "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"


def template(call=CALL, thinking=THINKING, prompted="", calls="m.tool_calls or []", result="{{ m.content }}"):
    return (
        "{% for m in messages %}<|im_start|>{{ m.role }}{{ '\\n' }}"
        f"{{% if m.role == 'assistant' %}}{thinking}{{{{ m.content or '' }}}}"
        f"{{% for call in {calls} %}}{{% set it = call.function %}}"
        f"{{{{ '\\n' if m.content or not loop.first }}}}{call}{{% endfor %}}"
        f"{{% elif m.role == 'tool' %}}{result}{{% else %}}{{{{ m.content }}}}{{% endif %}}<|im_end|>\n{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<|im_start|>assistant\n{prompted}{{% endif %}}"
    )
