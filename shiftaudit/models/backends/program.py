"""A torch.export program, in a .pt2 file."""

import logging
import zipfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor
from torch.export.passes import move_to_device_pass

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.modules import NO_LINEAR_LAYER, as_network, chosen
from shiftaudit.models.backends.network import ANY_BATCH, Network
from shiftaudit.models.devices import CPU, exclusive
from shiftaudit.models.failures import explained, missing_extra
from shiftaudit.models.identity import Blueprint

_LINEAR_INPUT = {torch.ops.aten.linear.default: 0, torch.ops.aten.addmm.default: 1}
_LAYOUT_BOUND = {
    torch.ops.aten.view.default,
    torch.ops.aten._unsafe_view.default,
    torch.ops.aten.as_strided.default,
}


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    # Torch logs a traceback of its own for a bad file.
    logging.getLogger("torch.export").setLevel(logging.ERROR)
    with explained("The .pt2 file cannot be loaded; write it with torch.export.save, from the CPU"):
        path = blueprint.weights.verified()
        _register_output_types(path)
        with path.open("rb") as file, exclusive(device):
            program = move_to_device_pass(torch.export.load(file), device)
            module = program.module().to(CPU)
    inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    if len(program.graph_signature.user_inputs) != 1:
        raise ShiftAuditError("The exported model takes several inputs; export it with the image alone.")
    example, layout = inputs[0].meta["val"], program.call_spec.in_spec
    if not any(node.target in _LAYOUT_BOUND for node in program.graph.nodes):
        module.to(memory_format=torch.channels_last)
    if features:
        _end_at_last_linear(module)

    takes_bytes = example.dtype == torch.uint8

    def call(batch: Tensor) -> Tensor:
        batch = batch.round().clip(0, 255) if takes_bytes else batch
        positional, named = layout.unflatten([batch.to(example.dtype)])
        return chosen(module(*positional, **named), blueprint)

    network = as_network(module, call, device, _batches(program, example.shape[0]))
    return replace(network, takes_bytes=takes_bytes)


def _batches(program: torch.export.ExportedProgram, size: int | torch.SymInt) -> range:
    if isinstance(size, int):
        return range(size, size + 1)
    allowed = program.range_constraints[size.node.expr]
    return range(max(int(allowed.lower), 1), int(min(allowed.upper, ANY_BATCH[-1])) + 1)


def _register_output_types(path: Path) -> None:
    """An exported Hugging Face model names a class that torch knows only once transformers is imported."""
    with zipfile.ZipFile(path) as archive:
        graphs = [archive.read(name) for name in archive.namelist() if name.endswith("model.json")]
    if any(b"transformers.modeling_outputs" in graph for graph in graphs):
        try:
            import_module("transformers.modeling_outputs")
        except ImportError:
            raise missing_extra("An exported Hugging Face model", "transformers", "transformers") from None


def _end_at_last_linear(module: torch.fx.GraphModule) -> None:
    layers = [node for node in module.graph.nodes if node.target in _LINEAR_INPUT]
    if not layers:
        raise ShiftAuditError(NO_LINEAR_LAYER)
    output = module.graph.output_node()
    output.replace_input_with(output.all_input_nodes[0], layers[-1].args[_LINEAR_INPUT[layers[-1].target]])
    module.recompile()
