"""``python -m rsm``."""

from rsm.cli import main

main()
