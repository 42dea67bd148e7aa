"""How connections end: one that sends no request is dropped, and one that is refused learns why."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS_FOR_HEADERS = 30.0
SECONDS_TO_LINGER = 5.0


class Connection(H11Protocol):
    """uvicorn alone waits for ever for a request that has begun, or for a connection's first one."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # asyncio does this only for its own sockets. Without it, each answer waits 40 ms for an ACK.
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._await_request()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._deadline:
            self._deadline.cancel()

    def _await_request(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(SECONDS_FOR_HEADERS, self._drop_if_idle)

    def _drop_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()


@dataclass(frozen=True)
class Lingering:
    """Discards the rest of a refused upload before the answer ends.

    Many clients read nothing until they have sent everything, and would only see a broken pipe.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_unread, is_refused = True, False

        async def receive_and_note() -> Message:
            nonlocal is_unread
            message = await receive()
            is_unread = message.get("more_body", False)
            return message

        async def send_and_linger(message: Message) -> None:
            nonlocal is_refused
            if message["type"] == "http.response.start":
                is_refused = message["status"] >= 400
            elif is_refused and is_unread and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(SECONDS_TO_LINGER):
                        while is_unread:
                            await receive_and_note()
                message = {"type": "http.response.body"}
            await send(message)

        await self.app(scope, receive_and_note, send_and_linger)
