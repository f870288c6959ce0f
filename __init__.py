"""Where Hermes enters the plugin."""

from .hermes_issues import register

__all__ = ["register"]
