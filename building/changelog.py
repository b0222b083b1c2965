"""Reads the package's version from the changelog."""

import re


def version_of(changelog: str) -> str:
    """The newest release, or a development version of the next while "Unreleased" is on top."""
    headings = re.findall(r"^## (Unreleased|\d+\.\d+\.\d+\S*)", changelog, re.MULTILINE)
    if headings[0] != "Unreleased":
        return headings[0]
    major, minor, *_ = headings[1].split(".")
    return f"{major}.{int(minor) + 1}.0.dev0"
