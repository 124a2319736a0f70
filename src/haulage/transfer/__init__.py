"""Plans, copies, publishes and verifies tables. It names no engine."""
