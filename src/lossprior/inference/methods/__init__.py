"""The ways to integrate a target. Each answers, or declines with its reason."""
