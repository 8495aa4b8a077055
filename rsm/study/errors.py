"""The error that ends a study early."""


class StudyError(RuntimeError):
    """The study cannot go on. The runs stored so far are safe, and running it again resumes."""
