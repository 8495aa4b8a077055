"""What a study or a table of runs found."""
