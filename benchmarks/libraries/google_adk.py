def declare(function):
    from google.adk.tools import FunctionTool

    declaration = FunctionTool(function)._get_declaration()
    return declaration.parameters_json_schema or declaration.parameters.model_dump(exclude_none=True)
