"""Mixtures of constructions: a robust prior, and one whose c is learnt."""
