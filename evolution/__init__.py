"""The search for a better harness."""
