import sqlite3

from fastapi import FastAPI

api = FastAPI()


@api.post("/")
def count():
    with sqlite3.connect("visits.db") as db:
        db.execute("create table if not exists visit (id integer primary key)")
        return db.execute("insert into visit default values").lastrowid
