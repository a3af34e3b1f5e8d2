"""QuPath projects as a source of labels and a place for results."""

from qupath_plugin.project import Project

__all__ = ["Project"]
