"""Models of runs that fall into two groups: each group has a surface, and a third model says which one a run joins."""
