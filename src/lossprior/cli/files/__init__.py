"""From a file of any supported kind to named columns of numbers, flags and labels."""
