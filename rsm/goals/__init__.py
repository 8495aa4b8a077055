"""What a study is for. A goal scores runs, recommends a setting and says when to stop."""
