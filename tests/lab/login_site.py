"""Django's stock login, with its CSRF check and sessions, in front of one page.

Usage: python login_site.py PORT. It writes each request to access.log, and a session lasts 2 s.
"""

import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.core.servers.basehttp import run
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

FORM = '<form method="post">{% csrf_token %}{{ form }}</form>'

settings.configure(
    SECRET_KEY="only for this test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=[
        "django.contrib.auth",
        "django.contrib.contenttypes",
        "django.contrib.sessions",
    ],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.middleware.common.CommonMiddleware",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    SESSION_COOKIE_AGE=2,
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {
                "loaders": [
                    ("django.template.loaders.locmem.Loader", {"registration/login.html": FORM})
                ]
            },
        }
    ],
)
django.setup()

from django.contrib.auth.decorators import login_required  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.contrib.auth.views import LoginView  # noqa: E402

page = login_required(lambda request: HttpResponse(request.user.username))
urlpatterns = [
    path("accounts/login/", LoginView.as_view()),
    path("accounts/profile/", page),
    path("orders/", page),
]
app = get_wsgi_application()


def logged(environ, start_response):
    reply = app(environ, start_response)
    request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']} {reply.status_code}"
    user = reply.content.decode() if len(reply.content) < 10 else ""
    with open("access.log", "a") as log:
        log.write(f"{request} {user}".strip() + "\n")
    return reply


call_command("migrate", verbosity=0)
for name in ("ann", "bo", "cy"):
    User.objects.create_user(name, password=f"{name}'s p&ss")
run(
    "127.0.0.1",
    int(sys.argv[1]),
    logged,
    threading=True,
    on_bind=lambda _: print("ready", flush=True),
)
