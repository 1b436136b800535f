"""Four ordinary plugin packages. Hosts find them under `ROOT`, and never import them."""

from pathlib import Path

ROOT = Path(__file__).parent

__all__ = ["ROOT"]
