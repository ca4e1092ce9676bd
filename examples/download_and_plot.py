"""Playwright downloads a file in a sandbox's browser, a model writes Python that plots it there, and we fetch the plot.

pip install sandlot playwright openai
OPENAI_API_KEY=... python download_and_plot.py https://example.org/reports "Sales as CSV" "Plot sales by month"
"""

import argparse
import re
from pathlib import Path

from openai import OpenAI
from playwright.sync_api import sync_playwright

from sandlot import Sandbox


def download(box: Sandbox, page_url: str, link_text: str) -> str:
    with sync_playwright() as playwright:
        page = playwright.chromium.connect_over_cdp(box.urls.cdp).contexts[0].new_page()
        page.goto(page_url)
        with page.expect_download() as started:
            page.get_by_role("link", name=link_text).click()
        if failure := started.value.failure():
            raise SystemExit(f"The download failed: {failure}")
        page.close()
        return f"Downloads/{started.value.suggested_filename}"


def plot(box: Sandbox, path: str, task: str, model: str) -> bytes:
    sample = box.exec(["head", "-n", "5", path]).stdout
    prompt = f"{task}. The file {path} begins:\n{sample}\nAnswer with only Python that saves the plot as plot.png."
    reply = OpenAI().chat.completions.create(model=model, messages=[{"role": "user", "content": prompt}])
    run = box.python(re.sub(r"(?m)^```.*$", "", reply.choices[0].message.content or ""))
    if not run.ok:
        raise SystemExit(f"The model's code failed: {run.error or run.stderr}")
    return box.files.read("plot.png")


def main(page_url: str, link_text: str, task: str, model: str, sandbox: str | None) -> None:
    box = Sandbox.connect(sandbox) if sandbox else Sandbox.create("browser", network={"allow": ["*"]})
    with box:  # This deletes only a sandbox that `create` made.
        Path("plot.png").write_bytes(plot(box, download(box, page_url, link_text), task, model))
        print("The plot is in plot.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("page_url")
    parser.add_argument("link_text")
    parser.add_argument("task")
    parser.add_argument("--model", default="gpt-5-mini")
    parser.add_argument("--sandbox", help="a browser sandbox to use, instead of a new one")
    main(**vars(parser.parse_args()))
