"""One parser for each format of log. Other programs use the modules one level up."""
