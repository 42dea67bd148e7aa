"""Every refusal leaves as JSON, `{"error": "the cause, and what to do"}`."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tellapart.errors import TellapartError
from tellapart.reports.documents import as_json
from tellapart.wording import quoted


class RequestError(TellapartError):
    """A refusal with a status of its own. Any other TellapartError is a 422."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def new_api(**options: Any) -> FastAPI:
    """A FastAPI with our refusals, no telemetry, and none of the pages that load scripts from a CDN."""
    return FastAPI(
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        exception_handlers=dict.fromkeys((TellapartError, HTTPException, RequestValidationError), _handle),
        **options,
    )


def json_response(result: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Our records, as `--json` prints them."""
    return Response(as_json(result), status, headers, "application/json")


def refusal(error: RequestError) -> Response:
    return json_response({"error": str(error)}, error.status, error.headers)


def _objection(fault: Mapping[str, Any]) -> str:
    name = quoted(str(fault["loc"][-1]))
    if fault["type"] == "extra_forbidden":
        return f"{name} is not an option here. /openapi.json lists those that are."
    return f"{name}: {fault['msg']}."


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case RequestError():
            return refusal(error)
        case HTTPException():
            asked = f"{request.method} {quoted(request.scope['path'])}"
            return refusal(RequestError(error.status_code, f"{asked}: {error.detail}.", error.headers))
        case RequestValidationError():
            message = " ".join(map(_objection, error.errors()))
        case _:
            message = str(error)
    return refusal(RequestError(HTTPStatus.UNPROCESSABLE_ENTITY, message))
