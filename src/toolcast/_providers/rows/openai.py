"""OpenAI, and those that speak one of its formats."""

from toolcast._providers.provider import Provider, Strictness
from toolcast._schema.casting.dialects import DIALECTS

_CHAT = "openai_chat:OpenAIChat"
_STRICT = Strictness(dialect=DIALECTS["openai-strict"])

ROWS = (
    Provider(
        name="openai-chat",
        wire=_CHAT,
        base_url="https://api.openai.com/v1",
        base_url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        strictness=_STRICT,
        most_tools=128,
    ),
    Provider(
        name="local",
        wire=_CHAT,
        base_url="http://local",
        transport="toolcast._local:transport",
        default_model="ibm-granite/granite-4.0-350m",
        retry_statuses=frozenset(),
    ),
)
