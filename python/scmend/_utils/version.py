"""The version of the package. R imports scmend without its distribution metadata."""

VERSION = "0.2.0"
