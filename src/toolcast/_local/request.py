"""A chat request in the OpenAI wire format, and the refusal of one."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator


class Refusal(Exception):
    """A request that cannot be served. The message names the cause and the remedy."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class CalledFunction(BaseModel):
    name: str
    arguments: str


class PastCall(BaseModel):
    function: CalledFunction


class Turn(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[PastCall] | None = None

    @field_validator("role", mode="before")
    @classmethod
    def _developer_is_system(cls, role: Any) -> Any:
        return "system" if role == "developer" else role

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return "" if content is None else content
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("the embedded model reads text only; remove the image or file, or choose another model")
        return "\n".join(part["text"] for part in content)


class Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class FunctionTool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class ChatRequest(BaseModel):
    model: str = Field(min_length=1)
    messages: list[Turn] = Field(min_length=1)
    tools: list[FunctionTool] = []
    tool_choice: Literal["auto", "none", "required"] | FunctionTool = "auto"
    parallel_tool_calls: bool = True
    max_tokens: int = Field(2048, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(0, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    seed: int | None = None
    stop: list[str] = []
    stream: bool = False
    grammar: bool = True

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, body: Any) -> Any:
        return {key: value for key, value in body.items() if value is not None} if isinstance(body, dict) else body

    @field_validator("stop", mode="before")
    @classmethod
    def _list_stops(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @model_validator(mode="after")
    def _choice_is_possible(self) -> Self:
        if self.must_call and not self.callable_tools:
            raise ValueError("tool_choice asks for a tool that is not in `tools`; add the tool or change tool_choice")
        return self

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "body"
            raise Refusal(f"Invalid request at {place}: {first['msg'].removeprefix('Value error, ')}.") from error

    @property
    def callable_tools(self) -> list[FunctionTool]:
        if isinstance(self.tool_choice, FunctionTool):
            return [tool for tool in self.tools if tool.function.name == self.tool_choice.function.name]
        return [] if self.tool_choice == "none" else self.tools

    @property
    def must_call(self) -> bool:
        return self.tool_choice not in ("auto", "none")

    @property
    def one_call_only(self) -> bool:
        return not self.parallel_tool_calls or isinstance(self.tool_choice, FunctionTool)
