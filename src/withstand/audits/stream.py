"""`audit_chunks` is public at this path too."""

from withstand.workflows.audit import audit_chunks as audit_chunks
