"""Whether the books are in order: status, findings, metrics and the audit trail."""
