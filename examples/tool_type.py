"""A tool as one dict, and a gateway that answers a model's call to it. Running this file needs no model."""

import asyncio

from toolcast import Gateway, Message, ToolCall, ToolError, ToolType

SAMPLE_READINGS = {"Oslo": (5, "rain"), "Cairo": (30, "clear")}


async def look_up(arguments: dict[str, str]) -> dict[str, object]:
    if arguments["location"] not in SAMPLE_READINGS:
        raise ToolError(f"There are readings only for {' and '.join(SAMPLE_READINGS)}.")
    celsius, condition = SAMPLE_READINGS[arguments["location"]]
    temperature = celsius * 9 / 5 + 32 if arguments.get("unit") == "fahrenheit" else celsius
    return {"temperature": temperature, "condition": condition}


tools: list[ToolType] = [
    {
        "type": "function",
        "definition": {
            "schema": {
                "name": "get_weather",
                "description": "Look up a town's sample weather reading",
                "parameters": {
                    "type": "object",
                    "properties": {
                        "location": {"type": "string", "description": "A town, such as Oslo"},
                        "unit": {"type": "string", "enum": ["celsius", "fahrenheit"]},
                    },
                    "required": ["location"],
                },
            }
        },
        "handler": look_up,
    }
]


async def main() -> None:
    call = ToolCall("call_1", "get_weather", {"location": "Oslo", "unit": "fahrenheit"})
    messages = [Message("user", "Is it cold in Oslo?"), Message("assistant", tool_calls=[call])]
    async with Gateway() as gateway:
        for result in await gateway.get_tool_responses(messages=messages, tools=tools):
            print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
