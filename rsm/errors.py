"""The errors that users can act on."""


class InputError(ValueError):
    """Input that cannot be used. The message names the value, the rule and the way out."""


class StudyError(RuntimeError):
    """The study cannot go on. The runs stored so far are safe, and running it again resumes."""
