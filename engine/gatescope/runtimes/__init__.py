"""Whose arithmetic runs a layer. Each runtime is a module with a `plan(layer, cell)` function."""

from importlib import import_module

from gatescope.layers import RUNTIMES, Layer, Plan, Runtime


def plan_layer(layer: Layer, runtime: Runtime) -> tuple[Plan, ...]:
    """A plan for each cell. Raises `UnsupportedError` for what the runtime cannot compute."""
    if layer.own_operators is not None:
        return layer.own_operators()
    # Imported on demand: the kernels pull in Numba, which loading and the first paint do without.
    if layer.precision == "portable":
        portable = import_module(f"{__name__}.portable.plan")
        return tuple(portable.plan(layer, cell, runtime) for cell in layer.cells)
    is_ideal = runtime == "textbook" or layer.precision == "simulated"
    module = import_module(f"{__name__}.{'floating' if is_ideal else runtime.replace('-', '_')}")
    return tuple(module.plan(layer, cell) for cell in layer.cells)


def forgets_state(layer: Layer, runtime: Runtime) -> bool:
    """Whether the runtime starts each call of this layer from a zero state."""
    is_fused_integer = layer.precision in ("int8", "int16x8") and layer.own_operators is None
    return is_fused_integer and RUNTIMES[runtime].forgets_state
