"""A prior as a program that belongs to no tool: data, steps, and one builder for each kind."""
