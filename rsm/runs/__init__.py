"""Finished runs, and tables read into them."""
