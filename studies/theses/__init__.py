"""The experiments that `dahlem.py` and `creech.py` repeat, a module for each chapter or two."""
