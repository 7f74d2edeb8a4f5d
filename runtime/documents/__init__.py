"""From a user's segment to the engine's tasks, and from their outcomes to a result."""
