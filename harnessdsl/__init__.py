"""Write an LLM agent's harness in a small language, compile it to Python, and evolve it."""
