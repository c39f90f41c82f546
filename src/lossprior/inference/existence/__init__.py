"""Whether a posterior is proper, and which moments it has: decided before any numbers."""
