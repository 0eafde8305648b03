from typing import Any

from gatescope.api.description import describe_model
from gatescope_app.cli.options import JsonFlag, Request, with_request
from gatescope_app.cli.output import say, say_json, say_notes, say_table


@with_request()
def command(request: Request, as_json: JsonFlag = False) -> None:
    """List the layers, their options and scales, and where they will run."""
    session, settings = request.open()
    description = describe_model(session.experiment, settings)
    if as_json:
        say_json(description)
        return
    say(f"{session.name} ({description['format']}), {description['status']}", "bold")
    for side in ("inputs", "outputs"):
        for port in description[side]:
            shape = ", ".join("any" if size is None else str(size) for size in port["shape"])
            say(f"  {side[:-1]} {port['name']}: {port['dtype']} [{shape}]")
    for owner, q in description["formats"].items():
        say(f"  {owner} in the file: scale {q['scale']:.6g}, zero point {q['zero_point']}")
    say(f"  state between calls: {description['state']}")
    for assumption in session.model.assumptions:
        choices = f" ({', '.join(assumption.choices)})" if assumption.choices else ""
        say(f"  {assumption.question}: --assume {assumption.key}={assumption.value}{choices}")
    say_notes(description["notes"])
    for layer in description["layers"]:
        _say_layer(layer)
    for finding in description["findings"]:
        say()
        say(f"{finding['severity']}: {finding['code']} in layer{finding['layer']}", "bold")
        say(f"  {finding['message']} {finding['remedy']}")


def _say_layer(layer: dict[str, Any]) -> None:
    say()
    say(f"{layer['id']}: {layer['title']}, {layer['arithmetic']}", "bold")
    say(f"  {layer['operator'] or 'weights'} '{layer['name']}', {layer['outputs']} outputs")
    options = [
        name.replace("_", " ") + ("" if value is True else f" {value:g}")
        for name, value in layer["options"].items()
        if value
    ]
    say(f"  options: {', '.join(options) or 'none'}")
    activations = (f"{name} {function}" for name, function in layer["activations"].items())
    say(f"  activations: {', '.join(activations).replace('_', ' ')}")
    say_notes(layer["notes"])
    if layer["scales"]:
        rows = (
            (name, f"{q['scale']:.6g}", q["zero_point"], "{:.4g} to {:.4g}".format(*q["range"]))
            for name, q in layer["scales"].items()
        )
        say_table(("signal", "scale", "zero point", "real range"), rows)
    say()
    support = (
        (row["target"], ("yes" if row["runs"] else "no") + "*" * row["from_source"], row["reason"])
        for row in layer["support"]
    )
    say_table(("will it run in", "", ""), support)
    say("  * known from the runtime's source only", "dim")
