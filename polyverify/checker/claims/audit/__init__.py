"""What the claim of an audit rests on (docs/certificates/audit.md)."""
