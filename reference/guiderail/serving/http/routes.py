"""What each of vLLM's routes does with a constraint. A route that is not listed is taken to read none."""

from __future__ import annotations

from typing import NamedTuple

from .. import release


class Route(NamedTuple):
    """How a constraint reaches the engine from one route."""

    request: str = ""
    """The name of its request class, if we leave its own fields to vLLM. Without one, we move them."""
    own_fields: tuple[str, ...] = ()
    """Where that class may have a constraint."""
    always_ours: bool = False
    """A constraint that guiderail refuses is never left to vLLM's backend."""

    def reads(self, field: str) -> bool:
        """Tell whether this release's route reads a field."""
        return field in self.own_fields and field.partition(".")[0] in release.request_fields(self.request)


COMPLETIONS, GENERATE = "/v1/completions", "/generate"
_RESPONSES = Route("ResponsesRequest", ("text.format", "structured_outputs", "vllm_xargs"))
_MESSAGES = Route("AnthropicMessagesRequest", ("output_config.format", "vllm_xargs"))
ROUTES = {
    **dict.fromkeys((COMPLETIONS, "/v1/chat/completions", GENERATE), Route(always_ours=True)),
    **dict.fromkeys(("/v1/completions/render", "/v1/chat/completions/render"), Route()),
    **dict.fromkeys(("/v1/chat/completions/batch", "/invocations"), Route()),
    **dict.fromkeys(("/v1/responses", "/v1/responses/render"), _RESPONSES),
    **dict.fromkeys(("/v1/messages", "/v1/messages/render"), _MESSAGES),
    "/inference/v1/generate": Route("GenerateRequest", ("sampling_params.structured_outputs",)),
    "/cohere/v2/chat": Route("CohereChatV2Request", ("response_format",)),
}
UNLISTED = Route("none")
PASSED_OVER = (
    *("/tokenize", "/detokenize", "/v1/messages/count_tokens"),
    *("/v1/completions/derender", "/v1/chat/completions/derender"),
)
"""Routes that take a whole request and generate nothing."""
