"""Load a task model that carries its own graph: a torch.export or an ONNX file."""

import logging

import torch
from torch import Tensor
from torch.export.passes import move_to_device_pass

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.inference import Runner, batch_size, explained
from shiftaudit.models.task_model import TaskModel

_LINEAR_INPUT = {torch.ops.aten.linear.default: 0, torch.ops.aten.addmm.default: 1}
_LAYOUT_BOUND = {
    torch.ops.aten.view.default,
    torch.ops.aten._unsafe_view.default,
    torch.ops.aten.as_strided.default,
}


def load_program(model: TaskModel, device: torch.device, *, features: bool) -> Runner:
    # Torch logs a traceback of its own for a bad file.
    logging.getLogger("torch.export").setLevel(logging.ERROR)
    with explained("The .pt2 file cannot be loaded; write it with torch.export.save, from the CPU"):
        with model.weights.verified().open("rb") as file:
            program = move_to_device_pass(torch.export.load(file), device)
        inputs = program.graph_signature.user_inputs
        shape = next(node for node in program.graph.nodes if node.name in inputs).meta["val"].shape
        network = program.module()
        if not any(node.target in _LAYOUT_BOUND for node in program.graph.nodes):
            network.to(memory_format=torch.channels_last)
    size = shape[0]
    if not isinstance(size, int):
        allowed = program.range_constraints[size.node.expr]
        size = int(min(max(batch_size(model.preprocessing, device), allowed.lower), allowed.upper))
    if features:
        _end_at_last_linear(network)
    return Runner(lambda batch: first_output(network(batch)), model.preprocessing, device, size)


def first_output(outputs: object) -> Tensor:
    """Some networks return their scores first, then hidden states or maps."""
    return torch.utils._pytree.tree_leaves(outputs)[0]


def _end_at_last_linear(network: torch.fx.GraphModule) -> None:
    layers = [node for node in network.graph.nodes if node.target in _LINEAR_INPUT]
    if not layers:
        raise ShiftAuditError(
            "The task model has no linear layer to take features from; use another encoder."
        )
    output = network.graph.output_node()
    output.replace_input_with(output.all_input_nodes[0], layers[-1].args[_LINEAR_INPUT[layers[-1].target]])
    network.recompile()


def load_onnx(model: TaskModel, device: torch.device, *, features: bool) -> Runner:
    try:
        import onnxruntime
    except ImportError:
        raise ShiftAuditError("An ONNX model needs onnxruntime; install shiftaudit's `onnx` extra.") from None

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The runner gives each core a batch of its own.
    providers: list[object] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index, "use_tf32": 0}))
    with explained("The .onnx file cannot be loaded; export it again"):
        session = onnxruntime.InferenceSession(model.weights.verified(), options, providers)
    if features and len(session.get_outputs()) < 2:
        raise ShiftAuditError("To be the encoder, an ONNX model must give its features as a second output.")
    pixels, output = session.get_inputs()[0], session.get_outputs()[1 if features else 0]
    size = pixels.shape[0] if isinstance(pixels.shape[0], int) else batch_size(model.preprocessing, device)

    def forward(batch: Tensor) -> Tensor:
        return torch.from_numpy(session.run([output.name], {pixels.name: batch.contiguous().numpy()})[0])

    # The runtime takes arrays from main memory, wherever it computes.
    return Runner(forward, model.preprocessing, torch.device("cpu"), size)
