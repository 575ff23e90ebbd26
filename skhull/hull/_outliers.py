"""Where pickles of formats 1 and 3 look for the detector."""

from ..outliers import HullOutlierDetector

__all__ = ["HullOutlierDetector"]
