"""Set a host up: find its batch systems, draft its settings, and check them."""
