"""A model behind any OpenAI-compatible endpoint."""

from harnessdsl.models.endpoint.model import EndpointModel

__all__ = ["EndpointModel"]
