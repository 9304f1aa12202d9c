"""VHDA as pure functions: parameters, a batch and a key go in, values come out."""

from vhda_jax.model.config import VHDAConfig, preset
from vhda_jax.model.network import VHDA, init_params
from vhda_jax.model.objective import dialog_costs, loss
from vhda_jax.model.sampling import infer_conversation, sample_dialogs
from vhda_jax.model.turn import Sampling

__all__ = [
    "VHDA",
    "Sampling",
    "VHDAConfig",
    "dialog_costs",
    "infer_conversation",
    "init_params",
    "loss",
    "preset",
    "sample_dialogs",
]
