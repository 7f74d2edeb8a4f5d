"""Any XML: all its text is translated, unless its root shows a format that we know."""

from seqport.runtime.documents.files import android, xliff
from seqport.runtime.documents.files.elements import Tree
from seqport.runtime.documents.files.skeleton import Skeleton


def read(source: str, skeleton: Skeleton) -> str:
    tree = Tree(source)
    if tree.root and tree.root.name == "xliff":
        return xliff.read_tree(tree, skeleton)
    if tree.root and android.is_resources(tree.root):
        return android.read_tree(tree, skeleton)
    return skeleton.markup(tree.items, line=1)
