"""A reader of sound results, for tests. It follows docs/format.md."""

from .encoding import Damage
from .profile import Profile
from .result import Result
from .trace import Trace

__all__ = ["Damage", "Profile", "Result", "Trace"]
