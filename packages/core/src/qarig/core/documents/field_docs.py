"""The docstrings under a model's fields. Pydantic could read them, but on every start of `qa`."""

import ast
import inspect
import textwrap
from itertools import pairwise


def field_docs(model: type) -> dict[str, str]:
    """By the field's name, without those of base classes."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0]
    docs = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                docs[name] = doc
    return docs
