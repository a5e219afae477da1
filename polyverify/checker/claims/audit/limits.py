"""Limits on the time and memory that checking an audit may take (docs/certificates/audit.md)."""

from polyverify.checker.network.strict_json import Rejected

MAX_WORK = 1 << 35
MAX_STEPS = 1 << 19  # distinct ones, of one gate
CALL = 1000  # what one pass over an array costs in units of work, however short the array is


class Work:
    """Counts the work on one bundle. A unit is about one interval addition or product on one cell."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0

    def spend(self, units: int) -> None:
        """Count some work, and reject the bundle if that passes the limit."""
        self.spent += units
        if self.spent > self.limit:
            raise Rejected(f"the audit is past the limit of {self.limit} units of work")
