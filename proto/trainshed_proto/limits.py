"""The size limits that are not one field's own. docs/reference/limits.md states them for users."""

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40

JSON_BODY_BYTES = 1 * MIB
MANIFEST_BYTES = 256 * MIB
CHUNK_BYTES = 8 * MIB
PACK_BYTES = 20 * MIB
CHUNKS_PER_REQUEST = 5_000
DIRECT_CHUNKS_PER_REQUEST = 64

UPLOAD_FILES = 500_000
UPLOAD_BYTES = 1 * TIB
CODE_FILES = 20_000
CODE_BYTES = 2 * GIB
OUTPUT_FILES = 500_000
PATH_BYTES = 1024
LINK_HOPS = 8
REPLICAS = 1000
KEY_GENERATIONS = 5_000  # keys that each made the next. All their ids travel in a header between the services.
SUBSCRIPTIONS = 100  # for each user

# An archive may unpack to this many times its own size, or to the allowance if that is more.
UNPACK_RATIO = 200
UNPACK_ALLOWANCE_BYTES = 1 * GIB

LOG_LINE_CHARACTERS = 16_000
LOG_END_BYTES = 128 * KIB  # what is always kept of a log that has grown past its size
BUILD_LOG_BYTES = 16 * MIB  # for each step

# For each replica, unless its queue says otherwise.
LOG_BYTES = 1 * GIB
PROCESSES = 20_000  # with their threads
USAGE_HALF_LIFE = "24h"  # of the device time that a fair queue holds against a user
