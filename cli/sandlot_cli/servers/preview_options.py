"""The options that say where callers reach previews."""

from contextlib import suppress
from urllib.parse import urlsplit

import click

from sandlot.errors import InvalidRequestError
from sandlot_gateway.previews.hosts import parse_domain

DOMAIN_VARIABLE = "SANDLOT_PREVIEW_DOMAIN"


def _domain(_: click.Context, __: click.Parameter, text: str) -> str:
    try:
        return parse_domain(text)
    except InvalidRequestError as error:
        raise click.BadParameter(str(error)) from None


def _url(_: click.Context, __: click.Parameter, text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(f"http://host{text}" if text[:1] in ("", ":") else text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text
    raise click.BadParameter(f'"{text[:80]}" is not a URL such as https://previews.example.org, or :PORT.')


preview_domain_option = click.option(
    "--preview-domain",
    default="",
    envvar=DOMAIN_VARIABLE,
    callback=_domain,
    metavar="DOMAIN",
    help="Give each preview its own host, LABEL.DOMAIN. On one machine, localhost will do.",
)
preview_url_option = click.option(
    "--preview-url",
    default="",
    callback=_url,
    metavar="URL",
    help="Where callers reach previews: a URL, or :PORT on the API's host. A preview domain replaces the host.",
)
