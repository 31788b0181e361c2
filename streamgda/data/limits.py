"""The most that one model holds. Each limit is checked before anything is allocated."""

MAX_FEATURES = 16_384
MAX_CLASSES = 4_096
MAX_CATEGORIES = 10_000  # for each feature; further values count as missing
MAX_BYTES = 4 * 2**30
