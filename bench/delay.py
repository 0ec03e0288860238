"""A TCP proxy on loopback that makes its target seem far away.

It delays bytes and the handshake of each connection. It does not model TCP's slow start.
"""

import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def spawn(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def carry(source: socket.socket, sink: socket.socket, delay: float, not_before: float) -> None:
    """Reading goes on while earlier bytes wait, so the delay does not limit the bandwidth."""
    under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                under_way.put((max(time.monotonic(), not_before) + delay, data))
        under_way.put((0, b""))

    spawn(read)
    with suppress(OSError):
        for due, data in iter(under_way.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def relay(client: socket.socket, target: str, round_trip: float) -> None:
    connected = time.monotonic() + round_trip
    host, port = target.split(":")
    with client, socket.create_connection((host, int(port))) as server:
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = spawn(lambda: carry(server, client, round_trip / 2, connected))
        carry(client, server, round_trip / 2, connected)
        replies.join()


@contextmanager
def far_away(target: str, round_trip: float) -> Iterator[str]:
    """Gives the HOST:PORT at which `target` answers `round_trip` seconds later."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def accept() -> None:
            with suppress(OSError):
                while True:
                    arguments = (listener.accept()[0], target, round_trip)
                    threading.Thread(target=relay, args=arguments, daemon=True).start()

        spawn(accept)
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
