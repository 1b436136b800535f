"""The docstrings under a model's fields. Pydantic could read them, but on every start of `qa`."""

import ast
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


def field_docs(model: type[BaseModel]) -> dict[str, str]:
    """By the field's name, from the model and its bases."""
    docs = {}
    for kind in (kind for kind in reversed(model.__mro__) if kind not in BaseModel.__mro__):
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
        except (OSError, TypeError, SyntaxError):
            continue  # made at run time, or not readable out of its place
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                    docs[name] = doc
    return docs
