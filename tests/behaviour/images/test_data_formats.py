"""An analyst's files and charts, in the python template."""

import pytest

ROUND_TRIPS = """
import pandas, zipfile
frame = pandas.DataFrame({"city": ["北京", "Zürich"], "sales": [1.5, 2.0]})
frame.to_excel("a.xlsx", index=False)
frame.to_parquet("a.parquet")
frame.to_csv("a.zip", index=False)
frame.to_xml("a.xml", index=False)
frame.style.hide().to_html("a.html", encoding="utf-8")
copies = [pandas.read_excel("a.xlsx"), pandas.read_parquet("a.parquet"), pandas.read_csv("a.zip")]
copies += [pandas.read_xml("a.xml"), *pandas.read_html("a.html", encoding="utf-8")]
result = [copy.to_dict("list") for copy in copies], frame.to_markdown().count("|")
"""
TITLES = """
import warnings
import matplotlib.pyplot as plt
warnings.simplefilter("error")

def drawn(title):
    figure = plt.figure(figsize=(2, 1))
    figure.suptitle(title)
    figure.canvas.draw()
    return bytes(figure.canvas.buffer_rgba())

result = len({drawn(title) for title in ("销售", "北京", "売上", "매출")})
"""


def test_the_usual_formats_are_read_and_written(fresh_box):
    result = fresh_box.python(ROUND_TRIPS, timeout=200)
    assert result.result == [[{"city": ["北京", "Zürich"], "sales": [1.5, 2.0]}] * 5, 16], result


def test_a_chart_has_chinese_japanese_and_korean_characters(box):
    result = box.python(TITLES, timeout=200)
    assert (result.result, result.stderr) == (4, ""), result


@pytest.mark.usefixtures("world")
@pytest.mark.thorough_on_cluster
def test_a_plotly_figure_is_an_output(gateway):
    with gateway.create(network={"packages": True}) as box:
        assert box.exec("uv pip install -q --prefix ~/.local plotly", timeout=200).ok
        code = "import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[3, 1])).show()"
        result = box.python(code, session="s", timeout=200)
    assert result.ok, result
    assert result.outputs[-1]["application/vnd.plotly.v1+json"]["data"][0]["y"] == [3, 1]
