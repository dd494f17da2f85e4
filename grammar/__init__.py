"""The grammars of the harness language."""
