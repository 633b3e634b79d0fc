"""A second reader of results, which follows docs/format.md and shares nothing with the programs.
It takes sound results only, and raises an error at any damage."""
from .profile import Profile
from .result import Result
from .trace import Trace

__all__ = ["Profile", "Result", "Trace"]
