"""Write the files for import by hand: python -m logpipe.dashboards.render [--index-prefix NAME FOLDER]"""

import argparse
from pathlib import Path
from typing import get_args

from logpipe.dashboards.objects import Product, ndjson
from logpipe.errors import UsageError
from logpipe.stores.elastic.names import DEFAULT_PREFIX, checked_prefix
from logpipe.stores.elastic.render import FOLDER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index-prefix", default=DEFAULT_PREFIX, metavar="NAME")
    parser.add_argument("folder", nargs="?", type=Path, help="default: the packaged index_templates/")
    arguments = parser.parse_args()
    if arguments.index_prefix != DEFAULT_PREFIX and not arguments.folder:
        parser.error("the packaged files are for the default prefix; name a folder for these")
    try:
        prefix = checked_prefix(arguments.index_prefix)
        for product in get_args(Product):
            path = (arguments.folder or FOLDER) / f"{product}.ndjson"
            path.write_bytes(ndjson(product, prefix))
            print(f"wrote {path}")
    except (UsageError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
