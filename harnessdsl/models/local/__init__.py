"""A Hugging Face model run in this process. Importing it does not import torch."""

from harnessdsl.models.local.model import LocalModel

__all__ = ["LocalModel"]
