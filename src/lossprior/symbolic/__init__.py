"""From one SymPy log-density: safe parsing, statistics and generated code."""
