"""Numbers that identify a person, an account or a piece of hardware."""

from __future__ import annotations

from collections.abc import Iterator

from diagtools.facts.redact.finder import Finder, Span, span_of
from diagtools.facts.redact.unescaped import Reading

_ALONE = r"(?<![\w.+-])"
_ENDS = r"(?![\w-]|\.\d)"
_OWNER = (
    r"serial|(?<!\w)s/n|asset[ _-]?tag|account|subscription|tenant|project|customer|employee|patient|passport"
    r"|org(?:ani[sz]ation)?|machine|board|badge|cost[ _-]?cent(?:er|re)|imei|ssn|mrn"
    r"|service[ _-]?tag|pdi|otp|pin(?= ?[:=]| code)"
)
_WITH_A_DIGIT = r"(?=[\w-]{0,40}\d)[A-Za-z0-9][\w-]{4,60}"
NUMBERS = [
    Finder(
        "call +1 415 555 0132", rf"{_ALONE}(\+\d{{1,3}}(?:[ .-]?\(?\d{{1,5}}\)?){{2,5}}(?<=\d{{2}})){_ENDS}", r"\+\d"
    ),
    Finder(
        "call (415) 555-0132",
        rf"{_ALONE}((?:\(\d{{3}}\) ?|(?:1-)?\d{{3}}[.-])\d{{3,4}}[.-]\d{{4}}|\d{{3}}-\d\d-\d{{4}}){_ENDS}",  # or an SSN
        r"\d-\d{4}(?![\w-])",
        r"\.\d{3}\.\d{4}",
    ),
    Finder("call 415 555 0132", rf"(?<=[a-z:] )(\d{{3}} \d{{3}} \d{{4}}){_ENDS}(?! \d)", r" \d{3} \d{3} \d{4}"),
    Finder(
        "phone: 0171 5550132",
        r"""(?i:phone|(?<![a-z])tel|mobile|whatsapp|wechat)(?i:[ _-]?(?:number|no))?["'.]?(?: is)?[ :=]{1,3}["']?"""
        r"(\+?\(?\d[\d ()./-]{5,18}\d)",
        *("phone", r"tel\b", "mobile", "whatsapp", "wechat"),
    ),
    Finder(
        "call 020 7946 0958",
        rf"{_ALONE}(?<!\d )(0[1-9]\d{{1,3}} \d{{3,4}} ?\d{{3,4}}){_ENDS}(?! \d)",
        r" 0[1-9]\d+ \d{3}",
    ),
    Finder(
        "IBAN DE89 3704 0044 0532 0130 00",
        r"\b([A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?\d{1,3})?)\b",
        "iban",
        r" \d{4} \d{4} ",
    ),
    Finder(
        "born 1984-03-12", r"(?i:\bborn(?: on)?|\bdob|birth\w{0,4})\W{1,4}(\d[\d./-]{4,8}\d)", "born", "dob", "birth"
    ),
    Finder("S-1-5-21-1-2-3-1013", r"\bS-1-5-21-([\d-]{5,50}\d)", "s-1-5-21-"),  # a Windows account
    Finder("card 4111 1111 1111 1111", rf"{_ALONE}([3-6]\d{{3}}([ -]?)\d{{4}}\2\d{{4}}\2\d{{4}}){_ENDS}", r"card"),
    Finder("123456789012.dkr.ecr.eu-west-1.amazonaws.com", r"(?<!\d)(\d{12})\.dkr\.", r"\.dkr\."),
    Finder("arn:aws:iam::123456789012:user/ann", r"\barn:[\w-]+:[\w-]+:[\w-]*:(\d{12}:[\w/+=.@:-]*\w)", "arn:"),
    Finder(
        "Serial Number : 1650123456789",
        rf"""(?<![a-z])(?i:{_OWNER})(?i:[ _-]?(?:id|number|no\.?|uuid))?["']?(?: is)?[ \t]*[ :=#][ \t]*["']?"""
        rf"({_WITH_A_DIGIT}){_ENDS}",
        *("serial", "s/n", "asset", "account", "subscription", "tenant", "project", "customer", "employee", "patient"),
        *("passport", r"org(?:ani|.?id)", "machine.?id", "board", "badge", "cost.?cent", "imei", "ssn", "mrn"),
        *("service.?tag", "pdi", "otp", "pin ?[:=c]"),
    ),
]
_FEWEST_IN_A_PHONE_NUMBER = 9


def identifying_numbers(reading: Reading) -> Iterator[Span]:
    """Yield the telephone, card, account and serial numbers in a text.

    >>> [span.value for span in identifying_numbers(Reading("Serial Number : 1650123456789, 2.8.0+1234"))]
    ['1650123456789']
    """
    for finder in NUMBERS:
        for match in finder.matches(reading):
            if not match[1].startswith("+") or sum(map(str.isdecimal, match[1])) >= _FEWEST_IN_A_PHONE_NUMBER:
                yield span_of(match, "id")
