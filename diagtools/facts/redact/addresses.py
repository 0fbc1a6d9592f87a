"""IP, MAC and e-mail addresses, and GPU UUIDs. Their form is enough, but a version can have the form of an address."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator

from diagtools.engines.registry import ANY_ENGINE
from diagtools.facts.redact.finder import Finder, Span, span_of
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.unescaped import Reading
from diagtools.facts.redact.value_bounds import line_before, text_before

_BY_FORM = [
    # MAC addresses, and InfiniBand GUIDs.
    (
        "address",
        Finder(
            "link/ether 0c:42:a1:12:34:56",
            r"""(?x)
            (?<![0-9A-Za-z]) (?<![0-9a-fA-F]{2}[:-])           # not the rest of a longer one
            ( (?:[0-9a-fA-F]{2}[:-]){5,19} [0-9a-fA-F]{2}      # 6 to 20 bytes
              (?<!\d\d-\d\d-\d\d-\d\d-\d\d-\d\d)               # but not a date and time
            | (?:[0-9a-f]{4}:){3} [0-9a-f]{4}                  # a GUID
            )
            (?![\w:])
            """,
            ":[0-9a-f]{2,4}:[0-9a-f]{2,4}:",
            "-[0-9a-f]{2}-[0-9a-f]{2}-[0-9a-f]{2}-",
        ),
    ),
    ("address", Finder("Node GUID: 0x0c42a10300123456", r"GUID:? +(0x[0-9a-f]{16})\b", "guid")),
    (
        "gpu",
        Finder(
            "GPU-1b2c3d4e-1111",
            r"(?<![A-Za-z0-9])(?:GPU|MIG)-([0-9a-f]{8}(?:-[0-9a-f]{1,12}){0,4})(?![0-9A-Za-z])",
            "gpu-",
            "mig-",
        ),
    ),  # CUDA takes a prefix too
]
_EMAIL = Finder(
    "ann@corp.example",
    r"""(?x)
    (?<![\w.+-])
    ( [\w.+-]{1,64} @
      [\w-]{1,63} (?:\.[\w-]{1,63}){0,5} \.[A-Za-z]{2,20}    # the domain
    )
    (?! [A-Za-z0-9] | \.\w | :[~/] )                         # not a shell's prompt
    """,
    "@",
)
_IPV4 = Finder(
    "worker_10.0.0.7.log",
    r"(?<![A-Za-z0-9+])(?<![\w)]\.)(\d{1,3}(?:\.\d{1,3}){3})(?![A-Za-z0-9+]|\.\d)",
    r"\.\d{1,3}\.\d{1,3}\.\d",
)
_BYTE = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_FOUR_BYTES = rf"{_BYTE}(?:\.{_BYTE}){{3}}"  # `ipaddress` would take a third of the time on a server's log
_IPV6 = Finder(
    "[2001:db8::8a2e:370]:80",
    r"(?<![0-9A-Za-z:])((?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4})(?![0-9A-Za-z:]|\.\d)",
    ":(?::|[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){6})",  # a clock time does not pass
)
# What stands before a version of four parts: `nvidia-cublas-cu12==12.8.4.1`, `cuDNN version : 9.10.2.21`.
_BEFORE_VERSION = rf"""(?ix)
    (?: [=<>~]=
      | (?: \[(?:conda|pip3?)\][ ]+[\w.-]+
          | (?<![a-z]) (?: nvidia | cuda | libcu | libn[vp] | cudnn | cublas | cufft | opencv | tensorrt ) [\w.-]*?
          | (?<![a-z]) (?: {ANY_ENGINE} | torch | driver | firmware | release | wsl )(?=[ :])
          | version | \bver | \bversion[ ]of[ ]\S+[ ]is | \(from[ ]\S+\) | -smi
        )
        (?<!host)(?<!addr)(?<!_ip) ["'`*]{{0,3}} [ ]*[:=|]? [-_ \t(]* ["'`]?
    )$
"""
# A row of `pip list`. A list of hosts looks the same, so a private address there is still hidden.
_BEFORE_IN_PACKAGE_ROW = r"(?:^|\n)[a-z][\w.-]{1,60}(?: {2,}|: )$"


def addresses(reading: Reading) -> Iterator[Span]:
    """Yield the IP, MAC and e-mail addresses and the GPU UUIDs in a text.

    >>> [span.value for span in addresses(Reading("peer 10.0.0.7 has nvidia-cublas-cu12==12.8.4.1"))]
    ['10.0.0.7']
    """
    for kind, finder in _BY_FORM:
        yield from (span_of(match, kind) for match in finder.matches(reading))
    for match in _EMAIL.matches(reading):
        # In a URL it is the end of a login and a host.
        before = text_before(reading.text, match.start(), 400)
        if not compiled(r"""://[^\s/"]*$""").search(before) and not match[1].startswith("git@"):
            yield span_of(match, "email")
    yield from (span_of(match, "address") for match in _IPV4.matches(reading) if _is_ipv4(match))
    yield from (span_of(match, "address") for match in _IPV6.matches(reading) if _is_ipv6(match[1]))


def _is_ipv4(match: re.Match[str]) -> bool:
    """Return whether four numbers are somebody's address, and not a version, a mask or this machine."""
    address, text = match[1], match.string
    if address.startswith(("0.", "127.", "255.")) or not compiled(_FOUR_BYTES).fullmatch(address):
        return False
    after = text[match.end() : match.end() + 2]
    if after.startswith(":") and after[1:].isdecimal():  # a port
        return True
    before = line_before(text, match.start(), 100)
    if compiled(_BEFORE_VERSION).search(before):
        return False
    is_part_of_a_name = before.endswith(("-", "_")) or compiled(r"[-_.]\w").match(after)
    if is_part_of_a_name or compiled(_BEFORE_IN_PACKAGE_ROW).search(before):
        return not ipaddress.IPv4Address(address).is_global
    return True


def _is_ipv6(text: str) -> bool:
    if text.count(":") < 3 and not text.startswith(("fe80", "fd")):
        return False  # C++ names such as c10::add parse as one too
    try:
        address = ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return not address.is_loopback and not address.is_unspecified
