"""Runs: their store, their budgets, their episodes and their statistics."""
