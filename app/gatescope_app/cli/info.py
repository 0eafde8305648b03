from gatescope.api.arguments import Arguments
from gatescope_app.cli.options import JsonFlag, session_for, with_arguments
from gatescope_app.cli.output import say_result


@with_arguments()
def command(arguments: Arguments, as_json: JsonFlag = False) -> None:
    """List the layers, their options and scales, and where they will run."""
    say_result(session_for(arguments).info(), as_json)
