"""Navigation in the running service: the registration in force, the pointer, and answers in millimetres."""

from .navigation import Navigation

__all__ = ["Navigation"]
