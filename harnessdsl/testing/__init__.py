"""Tests of harnesses, and of the language itself."""
