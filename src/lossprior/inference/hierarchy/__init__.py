"""From a hierarchy to its posterior, its group effects and its predictions."""
