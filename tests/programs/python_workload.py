"""Parses, serializes and compares Python source for a given number of CPU seconds."""
import ast
import difflib
import inspect
import json
import sys
import time

source = inspect.getsource(difflib)
lines = source.splitlines()
while time.process_time() < float(sys.argv[1]):
    tree = ast.parse(source)
    json.loads(json.dumps([ast.dump(node) for node in tree.body]))
    list(difflib.unified_diff(lines[:600], ast.unparse(tree).splitlines()[:600]))
