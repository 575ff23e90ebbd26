"""Which new rows are unlike the training rows, why, and whether a batch can be trusted.

A batch passes once through three parts, each of which imports only from those before it:
``_table`` reads it as cells, ``_score`` scores them, and ``_audit`` explains and judges.
"""

from ._audit.audit import HullAudit
from ._detector import HullOutlierDetector

__all__ = ["HullAudit", "HullOutlierDetector"]
