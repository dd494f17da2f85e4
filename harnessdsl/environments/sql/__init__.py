"""Text to SQL on real SQLite, graded by running the query."""

from harnessdsl.environments.sql.environment import SqlEnvironment

__all__ = ["SqlEnvironment"]
