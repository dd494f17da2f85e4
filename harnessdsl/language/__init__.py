"""The harness language: its tree, parser, checker and formatter."""
