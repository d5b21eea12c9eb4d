"""Gemini, on its own API and on Vertex AI. Each refuses the other's signatures."""

from dataclasses import replace

from toolcast._providers.provider import Provider, Strictness
from toolcast._schema.casting.dialects import DIALECTS

_VALIDATED = Strictness(dialect=DIALECTS["gemini"], whole_request=True, flag=True)
_GEMINI = Provider(
    name="gemini",
    wire="gemini:Gemini",
    base_url="https://generativelanguage.googleapis.com",
    path="/v1beta",
    base_url_variable="GOOGLE_GEMINI_BASE_URL",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    key_header="x-goog-api-key",
    retry_statuses=frozenset({408, 429, 500, 502, 503, 504, 529}),
    dialect=DIALECTS["gemini"],
    strictness=_VALIDATED,
    tool_name=r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}",
    most_tools=512,
    by_model={
        r"gemini-[12]": {"quirks": {"images_after"}},
        r"gemini-(1|2\.0)|gemma": {"strictness": None},
        r"gemini-([3-9]|[a-z-]+-latest)": {"quirks": {"signature_on_calls"}},
    },
)

ROWS = (
    _GEMINI,
    replace(
        _GEMINI,
        name="vertex",
        base_url="",
        path="/v1beta1",
        base_url_variable="GOOGLE_VERTEX_BASE_URL",
        key_variables=("GOOGLE_API_KEY",),
        access="google:VertexAccess",
    ),
)
