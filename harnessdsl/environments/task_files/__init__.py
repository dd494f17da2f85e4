"""Task files as people save them: JSON Lines, JSON, CSV and TSV."""

from harnessdsl.environments.task_files.reader import read_tasks

__all__ = ["read_tasks"]
