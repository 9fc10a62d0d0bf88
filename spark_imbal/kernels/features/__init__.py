"""Feature columns as matrices."""
