"""The priors of both levels of a hierarchy."""
