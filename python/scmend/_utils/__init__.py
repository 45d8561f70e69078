"""Types, argument validation, errors, logging, threads, memory checks and atomic writes."""
