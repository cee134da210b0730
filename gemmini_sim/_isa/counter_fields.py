"""The fields of a COUNTER command, all in rs1."""

from gemmini_sim._isa.encoding import Field

RESET = Field(0, 1)
SNAPSHOT_RESET = Field(1, 1)
SNAPSHOT = Field(2, 1)
CONFIGURE = Field(3, 1)
INDEX = Field(4, 3)
EVENT = Field(12, 6)
EXTERNAL = Field(31, 1)

INCREMENTAL_EVENTS = 44
"""The vendor's library numbers the external events after these."""
LAST_EVENT = 51

AWAIT_RESULT = -1
"""The function code by which the door asks the timing model for a counter's value."""
