"""`@sandboxed`."""

import functools
import inspect
import linecache
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from sandlot.async_sandbox import AsyncSandbox
from sandlot.blocking import wait
from sandlot.environments import requirement_list
from sandlot.errors import InvalidRequestError
from sandlot.functions import scopes
from sandlot.functions.parcel import DEFAULT_VENV, Parcel
from sandlot.functions.placement import Placement
from sandlot.functions.replies import Reply
from sandlot.functions.spreading import Plan
from sandlot.sandbox import Sandbox

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Target = Sandbox | AsyncSandbox | Callable[[], AsyncSandbox]


class Sandboxed(Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def map(self, items: Iterable[Any], *, concurrency: int = 4, progress: bool = True) -> Any:
        """Call it on each item, this many at a time, and return the results in order.

        With no `sandbox`, each item gets a fresh one.
        """


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Sandboxed[P, R]: ...


class _AsyncDecorator(Protocol):
    def __call__(self, function: Callable[P, Any], /) -> Sandboxed[P, Coroutine[Any, Any, Any]]: ...


@overload
def sandboxed(venv: Callable[P, R], /) -> Sandboxed[P, R]: ...
@overload
def sandboxed(venv: str | None = None, *, sandbox: Sandbox | None = None, **options: Any) -> _Decorator: ...
@overload
def sandboxed(
    venv: str | None = None, *, sandbox: AsyncSandbox | Callable[[], AsyncSandbox], **options: Any
) -> _AsyncDecorator: ...
def sandboxed(
    venv: Any = None,
    *,
    sandbox: Target | None = None,
    requirements: Sequence[str] = (),
    timeout: float | None = None,
    max_retries: int = 0,
    **options: Any,
) -> Any:
    """Make a function run in a sandbox, in the environment `venv` or else on the image's Python.

    Without `sandbox`, each call gets a fresh one, made with `options` as by `Sandbox.create`. The function is
    awaited if it is `async def`, or if `sandbox` is an AsyncSandbox or a function that gives one.
    """
    if callable(venv):
        return sandboxed()(venv)
    unknown = options.keys() - (
        set() if sandbox else inspect.signature(AsyncSandbox.create).parameters.keys() - {"name"}
    )
    if unknown:
        raise InvalidRequestError(f"@sandboxed takes no {min(unknown)}{' beside sandbox' if sandbox else ''}.")
    if type(max_retries) is not int or max_retries < 0:
        raise InvalidRequestError("max_retries must be a whole number, 0 or more.")
    venv = venv or (DEFAULT_VENV if requirements else None)
    plan = Plan(
        Placement(_sandbox_getter(sandbox), venv, requirement_list(requirements), options), timeout, max_retries
    )
    return functools.partial(_decorate, plan, not isinstance(sandbox, Sandbox | None))


def _sandbox_getter(sandbox: Target | None) -> Callable[[], AsyncSandbox] | None:
    if isinstance(sandbox, Sandbox | AsyncSandbox):
        box = sandbox._async if isinstance(sandbox, Sandbox) else sandbox
        return lambda: box
    if sandbox is not None and not callable(sandbox):
        advice = " Await AsyncSandbox.create() first." if inspect.isawaitable(sandbox) else ""
        raise InvalidRequestError(f"sandbox is a {type(sandbox).__name__}, not a Sandbox or an AsyncSandbox.{advice}")
    return sandbox


def _decorate(plan: Plan, is_async: bool, function: Callable[..., Any]) -> Any:
    frames = scopes.kept_for(function)
    is_async = is_async or inspect.iscoroutinefunction(function)
    if code := getattr(inspect.unwrap(function), "__code__", None):
        linecache.getlines(code.co_filename)  # The file may be edited before the first call.

    def blocking_call(*args: Any, **kwargs: Any) -> Any:
        return wait(plan.call(Parcel.pack(function, args, kwargs, frames))).unwrap()

    async def async_call(*args: Any, **kwargs: Any) -> Any:
        return (await plan.call(Parcel.pack(function, args, kwargs, frames))).unwrap()

    def map_over(items: Iterable[Any], *, concurrency: int = 4, progress: bool = True) -> Any:
        if type(concurrency) is not int or concurrency < 1:
            raise InvalidRequestError("concurrency must be a whole number, 1 or more.")
        listed, running = list(items), frames | scopes.running()
        parcels = (Parcel.pack(function, [item], {}, running) for item in listed)

        async def spread() -> Reply:
            from tqdm import tqdm  # It would slow every `import sandlot`.

            with tqdm(total=len(listed), desc=getattr(function, "__name__", None), disable=not progress) as bar:
                return await plan.map(parcels, len(listed), concurrency, bar.update)

        return _unwrapped(spread()) if is_async else wait(spread()).unwrap()

    wrapper = cast(Any, functools.update_wrapper(async_call if is_async else blocking_call, function))
    wrapper.map, wrapper.__sandboxed__ = map_over, wrapper
    return wrapper


async def _unwrapped(reply: Awaitable[Reply]) -> Any:
    return (await reply).unwrap()
