"""What a compiled executor stands on, and the driver that serves its requests."""
