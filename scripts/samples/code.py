"""The routine part of a project: for each table a repository, routes, tests and a migration."""

import random
import re
from string import Template

from .sections import load

TYPES = {"id": "int", "cents": "int", "count": "int", "at": "datetime", "status": "str", "text": "str"}
COLUMNS = {"int": "bigint", "datetime": "timestamptz", "str": "text"}
OUTPUTS = {
    "repository": "$package/store/$table.py",
    "routes": "$package/api/$table.py",
    "tests": "tests/store/test_$table.py",
}


def generate(package: str, tables: str) -> dict[str, str]:
    """`tables` has one line a table: its name, its class, then its columns."""
    templates = load("code")
    files = {}
    for number, line in enumerate(tables.splitlines(), 1):
        table, model, *columns = line.split()
        rng = random.Random(line)
        kinds = {column: _kind(column) for column in columns}
        names = {
            "package": package,
            "table": table,
            "Model": model,
            "one": re.sub(r"(?<!^)(?=[A-Z])", "_", model).lower(),
            "words": table.replace("_", " "),
            "route": table.replace("_", "-"),
            "columns": ", ".join(columns),
            "slots": ", ".join(f"%({column})s" for column in columns),
            "fields": "\n".join(f"    {column}: {TYPES[kind]}" for column, kind in kinds.items()),
            "page": str(rng.choice([50, 100, 200])),
        }
        for output, path in OUTPUTS.items():
            pieces = [Template(templates[output]).substitute(names)]
            for column, kind in kinds.items():
                a, b = rng.sample(range(11, 4000), 2)
                piece = Template(templates.get(f"{output}.{kind}", ""))
                stem = column.removesuffix(f"_{kind}")
                pieces.append(piece.substitute(names, column=column, stem=stem, a=a, b=b, sum=a + b))
            files[Template(path).substitute(names)] = "\n\n".join(filter(None, pieces))
        body = "".join(f",\n    {column} {COLUMNS[TYPES[kind]]} NOT NULL" for column, kind in kinds.items())
        files[f"migrations/{number:04}_{table}.sql"] = (
            f"CREATE TABLE {table} (\n    id bigserial PRIMARY KEY{body}\n);\n"
            f"CREATE INDEX {table}_{columns[0]}_idx ON {table} ({columns[0]});\n"
        )
    return files


def _kind(column: str) -> str:
    suffix = column.rpartition("_")[2]
    return suffix if suffix in TYPES else "text"
