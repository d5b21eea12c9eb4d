def declare(function):
    from toolregistry import Tool

    return Tool.from_function(function).get_schema()["function"]["parameters"]
