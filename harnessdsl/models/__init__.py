"""Models: an OpenAI-compatible endpoint, a local torch model, and a scripted one for tests."""
