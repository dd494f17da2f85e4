"""Environments: tasks, the tools to solve them with, and their graders."""
