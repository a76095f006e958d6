"""HTTP responses that have been read, as data. A request holds credentials, so only its method and URL are kept."""

from __future__ import annotations

import io
from contextlib import suppress
from importlib import import_module
from typing import Any


def httpx_parts(response: Any) -> list[Any]:
    content = response.content  # It raises for a stream that has not been read.
    request = elapsed = None
    with suppress(RuntimeError):  # One that was made by hand has neither.
        request = response.request.method, str(response.request.url)
        elapsed = response.elapsed
    extensions = {name: value for name, value in response.extensions.items() if isinstance(value, bytes)}
    options = {"history": response.history, "extensions": extensions, "default_encoding": response.default_encoding}
    return [response.status_code, response.headers.raw, content, request, elapsed, options]


def httpx_response(
    package: str, status: int, headers: Any, content: bytes, request: Any, elapsed: Any, options: dict[str, Any]
) -> Any:
    httpx = import_module(package)
    response = httpx.Response(status, content=content, request=request and httpx.Request(*request), **options)
    response.headers = httpx.Headers(headers)  # Only now, or the content would be decompressed twice.
    if elapsed is not None:
        response.elapsed = elapsed
    return response


def requests_parts(response: Any) -> list[Any]:
    if vars(response).get("_content", False) is False:  # Asking for `content` would read the stream.
        raise ValueError("its content has not been read")
    fields = {name: getattr(response, name) for name in "status_code url reason encoding elapsed history".split()}
    cookies = [(cookie.name, cookie.value, cookie.domain, cookie.path) for cookie in response.cookies]
    request = response.request and (response.request.method, response.request.url)
    return [fields, dict(response.headers), response.content, cookies, request]


def requests_response(fields: dict[str, Any], headers: Any, content: bytes, cookies: Any, request: Any) -> Any:
    requests = import_module("requests")
    response = requests.Response()
    vars(response).update(fields, raw=io.BytesIO(content), request=request and requests.Request(*request).prepare())
    response.headers.update(headers)
    for name, value, domain, path in cookies:
        response.cookies.set(name, value, domain=domain, path=path)
    response.content  # noqa: B018  Now it has been read, as it had been.
    return response
