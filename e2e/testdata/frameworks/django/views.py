import os

from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from .models import Upload


def describe(upload):
    with upload.file.open("r") as file:
        words = [upload.file.name, file.read(), getattr(upload, "caption", "")]
    return " ".join(words).strip() + "\n"


@csrf_exempt
def uploads(request):
    if request.method == "POST":
        Upload.objects.create(file=request.FILES["file"])
    return HttpResponse("".join(map(describe, Upload.objects.order_by("id"))))


def secret(request):
    return HttpResponse(os.environ.get("PAYMENT_KEY", "unset"))


urlpatterns = [path("uploads", uploads), path("secret", secret)]
