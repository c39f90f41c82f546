"""What is modelled: observed data, the expected loss and the information."""
