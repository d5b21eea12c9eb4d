import sys


def declare(function):
    sys.modules["langchain_core"] = None  # It would import this peer, if installed, and so take five times as long.
    from toolregistry import Tool

    return Tool.from_function(function).get_schema()["function"]["parameters"]
