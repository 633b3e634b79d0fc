"""A Flask application."""
import zlib

import flask

app = flask.Flask(__name__)


def build_table():
    return [{"id": number, "name": f"row {number}"} for number in range(300)]


@app.route("/table")
def table():
    return zlib.compress(flask.json.dumps(build_table()).encode())
