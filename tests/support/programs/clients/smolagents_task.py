"""A smolagents task on its E2B executor, with a model that follows a script. Prints the answer."""

from smolagents import ChatMessage, CodeAgent, Model, tool


@tool
def double(number: int) -> int:
    """Double a number.

    Args:
        number: Any.
    """
    return 2 * number


class ScriptedModel(Model):
    def generate(self, messages, **_):
        seen = str(messages[-1].content)
        if "seen 42 in /home/user" in seen:
            code = "final_answer(humanize.intcomma(x * 1000) + '.' * 50_000)"
        else:
            code = "import humanize, os\nx = double(21)\nprint('seen', x, 'in', os.getcwd())"
        return ChatMessage(role="assistant", content=f"Thought: go on.\n<code>\n{code}\n</code>")


options = {"executor_type": "e2b", "additional_authorized_imports": ["humanize"], "max_steps": 2, "verbosity_level": -1}
with CodeAgent([double], ScriptedModel(), **options) as agent:
    print(agent.run("Double 21."))
