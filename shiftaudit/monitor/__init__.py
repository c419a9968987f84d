"""The weekly audit of a fleet, and the decisions that steer it."""
