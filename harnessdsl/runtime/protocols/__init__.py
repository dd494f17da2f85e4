"""How calls are written in text and read from it. Under `native`, the endpoint does both."""

from harnessdsl.runtime.protocols.base import TextProtocol
from harnessdsl.runtime.protocols.fenced_calls import FencedCalls
from harnessdsl.runtime.protocols.json_calls import JsonCalls
from harnessdsl.runtime.protocols.xml_calls import XmlCalls

PROTOCOLS: dict[str, TextProtocol] = {"json": JsonCalls(), "xml": XmlCalls(), "fenced": FencedCalls()}
