"""A browser-use agent that works in a sandbox's browser, which it finds with AIO's client.

pip install agent-sandbox browser-use
sandlot serve --single &
OPENAI_API_KEY=... python browser_use_agent.py "What is the top story on news.ycombinator.com?"
"""

import argparse
import asyncio

from agent_sandbox import Sandbox
from browser_use import Agent, BrowserProfile, BrowserSession, ChatOpenAI


async def main(task: str, base_url: str, model: str) -> None:
    browser = Sandbox(base_url=base_url).browser.get_info().data
    print(f"Watch at {browser.vnc_url}")
    session = BrowserSession(browser_profile=BrowserProfile(cdp_url=browser.cdp_url, is_local=True))
    history = await Agent(task, ChatOpenAI(model=model), browser_session=session, use_judge=False).run(max_steps=20)
    print(history.final_result())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("task")
    parser.add_argument("--base-url", default="http://localhost:8080", help="or https://user:KEY@GATEWAY/s/NAME")
    parser.add_argument("--model", default="gpt-5-mini")
    asyncio.run(main(**vars(parser.parse_args())))
