import pytest

from sandlot.models.results import Result, RunError


def shown(**fields):
    return Result(id="1", status="ok", **fields)._repr_mimebundle_()["text/html"]


def test_tables_and_images_are_kept():
    table = '<table><tr><td colspan="2">1 &lt; 2</td></tr></table>'
    html = shown(outputs=[{"text/html": table}, {"image/png": "AAAA"}])
    assert table in html
    assert '<img src="data:image/png;base64,AAAA">' in html


@pytest.mark.parametrize(
    "markup",
    [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        '<td onclick="alert(1)" colspan=\'1" onclick="alert(1)\'>',
        '<a href="javascript:alert(1)"></a>',
        "<svg><style><img src=x onerror=alert(1)></style></svg>",
        "</div></div><iframe srcdoc='alert(1)'>",
    ],
)
def test_active_markup_is_dropped(markup):
    html = shown(outputs=[{"text/html": f"<p>text</p>{markup}"}])
    assert "<p>text</p>" in html
    assert "alert" not in html
    assert html.count("</div>") == 1


def test_everything_else_is_shown_as_text():
    tag = '"><script>'
    outputs = [{"image/png": tag, "image/svg+xml": tag, "application/javascript": tag, "text/plain": tag}]
    result = Result(id="1", status=tag, stdout=tag, stderr=tag, result=tag, error=RunError(type=tag), outputs=outputs)
    assert "<script" not in result._repr_mimebundle_()["text/html"]
