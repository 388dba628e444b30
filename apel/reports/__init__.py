"""What is stored, as rows, and those rows as tables, CSV, JSON and HTML."""
