"""The read-only portal of `apel serve`: pages, the API and metrics."""
