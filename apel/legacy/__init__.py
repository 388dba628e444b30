"""All that exists only to speak APEL and SSM: their commands, classes, settings and database."""
