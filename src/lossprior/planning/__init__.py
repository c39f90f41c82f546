"""Designs before the data, and forecasts after them."""
