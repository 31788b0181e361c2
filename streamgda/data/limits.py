"""The most that one model holds. Each limit is checked before anything is allocated."""

MAX_FEATURES = 16_384
MAX_CLASSES = 4_096
MAX_CATEGORIES = 10_000  # for each feature; further values count as missing
MAX_LABEL_LENGTH = 1_000  # characters, in an event: every prediction lists every class
MAX_NAME_LENGTH = 4_096  # of a field's name; a longer category or id is kept as a digest
MAX_COMPONENTS = 65_536
MAX_BYTES = 4 * 2**30
MAX_WORDS = 100_000  # for each field of free text; further words are ignored
MAX_WORDS_A_SAMPLE = 4_096
MAX_LEVELS = 10  # of a category in LDA's covariance; with more values it goes by counts
MAX_FACTOR_COLUMNS = 256  # for all of them; past it, all go by counts

# Together these leave room to sum weighted squares over any stream within a float64.
LARGEST = 1e140
LARGEST_WEIGHT = 1e15
