"""The docstrings under a model's fields. Pydantic could read them, but on every start of `qa`."""

import ast
import inspect
import textwrap
from itertools import pairwise


def field_docs(model: type) -> dict[str, str]:
    """By the field's name, from each of our own classes among the model and its bases."""
    docs = {}
    for kind in (kind for kind in reversed(model.__mro__) if kind.__module__.startswith("qarig.")):
        definition = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                    docs[name] = doc
    return docs
