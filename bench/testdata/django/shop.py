"""A shop on Django, with its usual apps and middleware."""
import os

import django
from django.conf import settings

CONTRIB = ["admin", "auth", "contenttypes", "sessions", "messages", "staticfiles"]
settings.configure(
    SECRET_KEY="only for a benchmark",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    INSTALLED_APPS=["django.contrib." + name for name in CONTRIB],
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": [os.path.dirname(__file__)]}],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["DATA_DIR"] + "/shop.db"}},
)
django.setup()

from django.contrib import admin
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import JsonResponse
from django.shortcuts import render
from django.urls import path


class Product(models.Model):
    name = models.TextField()
    price = models.IntegerField()

    class Meta:
        app_label = "shop"
        db_table = "products"


with connection.cursor() as cursor:
    cursor.execute("""CREATE TABLE IF NOT EXISTS products AS
        WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 200)
        SELECT id, 'Product ' || id AS name, id * 7 % 100 AS price FROM n""")


def index(request):
    return render(request, "index.html", {"products": Product.objects.order_by("id")[:20]})


def report(request):
    prices = Product.objects.values("price").annotate(count=models.Count("id"), first=models.Min("name"))
    return JsonResponse({"title": "Product 20", "prices": list(prices.order_by("price"))})


urlpatterns = [path("", index), path("report", report), path("admin/", admin.site.urls)]
application = get_wsgi_application()
