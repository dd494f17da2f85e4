"""The files that `harnessdsl init` writes."""
