import os
import sqlite3

from flask import Flask


def create_app():
    app = Flask(__name__)
    os.makedirs(app.instance_path, exist_ok=True)

    @app.post("/")
    def count():
        with sqlite3.connect(os.path.join(app.instance_path, "visits")) as db:
            db.execute("create table if not exists visit (id integer primary key)")
            return str(db.execute("insert into visit default values").lastrowid)

    return app
