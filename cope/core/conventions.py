"""The thresholds that are a matter of convention. None is fitted to any problem."""

import math

ALARM = 1e-3
"""The level of a test whose finding narrows an interval, refuses input or withholds a verdict."""
HINT = 0.05
"""The level of a test whose finding only makes a model more general."""
SURELY_SEEN = -math.log(ALARM)
"""An event that is expected this often is missed with chance ALARM."""
FEW_ROWS = 30
"""The least size of a sample whose mean is taken to be normal."""
