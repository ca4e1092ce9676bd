"""Real frameworks work through a preview, in a real Chromium, with none of their settings changed."""

import httpx
import pytest
from playwright.sync_api import expect

from support.host_chromium import host_chromium
from support.waiting import wait_until

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(900)]

VITE = "npm create --yes vite app -- --template react --no-interactive && cd app && npm install"
DJANGO = """
set -e
uv venv -q && uv pip install -q 'django>=5.2' && . .venv/bin/activate
django-admin startproject site1 . && python manage.py migrate
DJANGO_SUPERUSER_PASSWORD=secret python manage.py createsuperuser --noinput --username ada --email ada@example.com
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with host_chromium(tmp_path_factory.mktemp("chromium")) as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        yield page


def serving(box, setup, command, port):
    """The preview's URL, once the server answers."""
    done = box.exec(setup, timeout=600)
    assert done.ok, done.stderr
    box.start(command)
    url = box.url(port)
    wait_until(lambda: httpx.get(url, trust_env=False, timeout=60).status_code != 502, "the server", timeout=180)
    return url


def test_djangos_admin_signs_in_and_saves_a_form(local_gateway, page):
    with local_gateway.create(network={"packages": True}) as box:
        url = serving(box, DJANGO, ".venv/bin/python manage.py runserver --noreload", 8000)
        page.goto(f"{url}admin/")
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill("secret")
        page.get_by_role("button", name="Log in").click()
        page.locator(".model-group .addlink").click()
        page.get_by_label("Name").fill("readers")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator(".messagelist")).to_contain_text("added successfully", timeout=120_000)
        assert page.url == f"{url}admin/auth/group/"
        box.exec("rm -rf .venv .cache")  # They would only slow the pause.
        box.pause()
        page.reload()
        expect(page.get_by_role("heading")).to_have_text("The server did not survive the pause")


def test_a_vite_app_renders_with_its_modules_styles_and_images(local_gateway, page):
    with local_gateway.create(template="dev", network={"packages": True}, wait=600) as box:
        url = serving(box, VITE, "cd app && npm run dev", 5173)
        page.goto(url)
        page.get_by_role("button", name="count is 0").click()
        expect(page.get_by_role("button", name="count is 1")).to_be_visible()
        page.wait_for_function("document.images.length && [...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.styleSheets.length")
