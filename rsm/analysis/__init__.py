"""What a fitted surface says: its optimum, its shape there, and which factors matter."""
