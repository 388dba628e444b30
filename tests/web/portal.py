"""A site's portal, called in this process or served by one of its own."""

from contextlib import contextmanager

from lxml import html

from apel.settings.load import load
from apel.web.app import application

TOKEN = "a-token-for-these-tests"
SERVE = f"[serve]\ntoken = {TOKEN}\n"


class Portal:
    def __init__(self, site):
        self.settings = load(site.config)
        self.app = application(lambda: self.settings, TOKEN)
        self.app.testing = True  # a bug raises

    def get(self, address, user=None, status=200, token=TOKEN, **headers):
        """`status=None` accepts any."""
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        headers |= {} if user is None else {"X-Remote-User": user}
        response = self.app.test_client().get(f"/{address}", headers=headers)
        assert status in (None, response.status_code), (address, response.text[-600:])
        return response

    def page(self, address, user=None, status=200):
        return html.fromstring(self.get(address, user, status).text)


def texts(page, path):
    return [" ".join(node.text_content().split()) for node in page.xpath(path)]


@contextmanager
def served(site, *arguments):
    """The address that `apel serve` prints."""
    process = site.start("serve", "--listen", "127.0.0.1:0", *arguments)
    try:
        address = process.stdout.readline().strip()
        assert address, process.stderr.read()
        yield address
    finally:
        process.terminate()
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors) == (0, False), errors
