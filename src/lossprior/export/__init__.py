"""Other tools' formats, and saving."""
