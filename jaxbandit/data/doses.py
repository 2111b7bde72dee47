"""The three classes of a warfarin dose."""

DOSES = ("low", "medium", "high")
LOW_DOSE, HIGH_DOSE = 21, 49  # mg a week; each limit belongs to the outer class
