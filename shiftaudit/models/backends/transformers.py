"""A Hugging Face image classifier. Needs the `transformers` extra."""

import torch

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.modules import classifier
from shiftaudit.models.backends.network import Network
from shiftaudit.models.failures import explained, missing_extra
from shiftaudit.models.identity import Blueprint


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    try:
        import transformers
    except ImportError:
        raise missing_extra("A Hugging Face model", "transformers", "transformers") from None

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with explained(
        "transformers cannot load the folder as an image classifier that needs no code of its own"
    ):
        module, loading = transformers.AutoModelForImageClassification.from_pretrained(
            blueprint.weights.verified().parent,
            dtype=torch.float32,
            local_files_only=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(loading["missing_keys"]):  # transformers would leave them random.
        raise ShiftAuditError(
            f"The Hugging Face folder lacks {len(missing)} of its tensors; save the whole model.",
            missing[0],
        )
    return classifier(module, blueprint, device, features=features)
