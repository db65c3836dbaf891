import os
from pathlib import Path

# Apart from the user's own cache, and kept between runs so that a second one compiles little.
os.environ.setdefault("NOCK_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
