"""How long a page takes to open in headless Chromium. Run it with Debian's Python:

/usr/bin/python3 bench/report/open_page.py FILE.html
"""

import importlib
import statistics
import sys
from pathlib import Path

RUNS = 7
# The time since navigation began, once the loaded page has been painted.
PAINTED = """const done = arguments[0];
requestAnimationFrame(() => setTimeout(() => done(performance.now())));"""


def main(page: Path) -> None:
    # The tests start the browser, and have no types.
    sys.path.append(str(Path(__file__).parents[2] / "tests/report"))
    times = []
    with importlib.import_module("browser").start_browser() as browser:
        for _ in range(RUNS):
            browser.get("about:blank")
            browser.get(page.resolve().as_uri())
            times.append(browser.execute_async_script(PAINTED))
            if browser.get_log("browser"):
                sys.exit(f"{page} has an error")
    print(
        f"{page.stat().st_size / 1e6:.1f} MB: the first of {RUNS} took {times[0]:.0f} ms, "
        f"the median {statistics.median(times):.0f} ms and the slowest {max(times):.0f} ms"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
