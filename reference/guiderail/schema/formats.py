"""The `format` keyword: for each format, the strings that guiderail writes and those that any validator might take."""

from __future__ import annotations

from functools import cache
from string import ascii_lowercase, ascii_uppercase

from .patterns import Pattern

UNSUPPORTED = frozenset({"idn-email", "idn-hostname"})
"""Standard formats that are refused. A name that no draft defines is an annotation, and constrains nothing."""

_HEX = "[0-9A-Fa-f]"
_YEAR = "(?:[0-9]{3}[1-9]|[0-9]{2}[1-9]0|[0-9][1-9]00|[1-9]000)"
_BY_FOUR = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DATE = f"(?:{_YEAR}-{_DAY}|(?:[0-9]{{2}}{_BY_FOUR}|{_BY_FOUR}00)-02-29)"
_HOUR_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_HOUR_MINUTE}:[0-5][0-9](?:\.[0-9]+)?(?:[Zz]|[+-]{_HOUR_MINUTE})"
_CLOCK = "T(?:[0-9]+H(?:[0-9]+M(?:[0-9]+S)?)?|[0-9]+M(?:[0-9]+S)?|[0-9]+S)"
_CALENDAR = "(?:[0-9]+Y(?:[0-9]+M(?:[0-9]+D)?)?|[0-9]+M(?:[0-9]+D)?|[0-9]+D)"

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_LAST_TWO = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"


def _ipv6() -> str:
    forms = [f"(?:{_GROUP}:){{6}}{_LAST_TWO}"]
    for after in range(8):
        head = f"(?:(?:{_GROUP}:){{0,{6 - after}}}{_GROUP})?" if after < 7 else ""
        tail = f"(?:{_GROUP}:){{{after - 2}}}{_LAST_TWO}" if after > 1 else _GROUP * after
        forms.append(f"{head}::{tail}")
    return f"(?:{'|'.join(forms)})"


_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_DOMAIN_LABEL = "[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
# Hyphens in the third and fourth places mark Punycode, which validators go on to decode.
_HOST_LABEL = "(?![A-Za-z0-9-]{2}--)[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_PERCENT = f"%{_HEX}{{2}}"
_INTERNATIONAL = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"


def _uri(more: str, relative: bool) -> str:
    """RFC 3986's grammar, with `more` characters unreserved."""

    def char(extra: str) -> str:
        return f"(?:[A-Za-z0-9._~!$&'()*+,;={more}{extra}-]|{_PERCENT})"

    # A name is a user's only once `@` follows. Reading it just once keeps the masks inside it quick.
    name, bracketed = f"{char('')}*", rf"\[{_ipv6()}\]"
    host = f"(?:{bracketed}|{name}(?:(?::{char(':')}*)?@(?:{bracketed}|{name}))?)"
    authority = f"//{host}(?::[0-9]*)?(?:/{char(':@/')}*)?"
    rooted = f"/(?:{char(':@')}{char(':@/')}*)?"
    forms = f"[A-Za-z][A-Za-z0-9+.-]*:(?:{authority}|{rooted}|{char(':@')}{char(':@/')}*)?"
    if relative:
        forms += f"|{authority}|{rooted}|{char('@')}+(?:/{char(':@/')}*)?|"
    return rf"(?:{forms})(?:\?{char(':@/?')}*)?(?:#{char(':@/?')}*)?"


def _regex() -> str:
    """Patterns that ECMA-262 and Python both compile, with groups up to three deep."""
    escape = r"\\[-dDsSwWfnrtv^$\\.*+?()\[\]{}|/]"
    runs = ("0123456789", ascii_lowercase, ascii_uppercase)
    ranges = "|".join(f"{first}-[{first}-{run[-1]}]" for run in runs for first in run)
    members = rf"(?:{ranges}|{escape}|[^-\\\[\]^])(?:{ranges}|{escape}|[^-\\\[\]])*"
    rising = "|".join(f"{digit},[{digit}-9]" for digit in range(10))
    count = rf"(?:[*+?]|\{{(?:[0-9]{{1,3}},?|{rising}|[0-9],[1-9][0-9]{{1,2}}|[0-9]{{2}},[1-9][0-9]{{2}})\}})\??"
    atom, pattern = rf"[^\\^$*+?()\[\]{{}}|]|{escape}|\[\^?{members}-?\]", ""
    for depth in range(4):
        group = rf"|\((?:\?:)?{pattern}\)" if depth else ""
        pattern = rf"(?:[$^|]|\\[bB]|(?:{atom}{group})(?:{count})?)*"
    return pattern


_VARIABLE = r"[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)*(?::[1-9][0-9]{0,2}|\*)?"
_POINTER = "(?:/(?:[^~/]|~[01])*)*"
_ANY = r"[\s\S]*"
_DATE_LIKE = r"\d{4}-\d\d-\d\d"
_TIME_LIKE = rf"\d\d:\d\d{_ANY}"

_FORMATS = {
    "date": (_DATE, _DATE_LIKE),
    "time": (_TIME, _TIME_LIKE),
    "date-time": (f"{_DATE}[Tt]{_TIME}", rf"{_DATE_LIKE}[\s\S]{_TIME_LIKE}"),
    "duration": (f"P(?:{_CALENDAR}(?:{_CLOCK})?|{_CLOCK}|[0-9]+W)", f"[+-]?[Pp]{_ANY}"),
    "email": (rf"{_ATOM}(?:\.{_ATOM})*@{_DOMAIN_LABEL}(?:\.{_DOMAIN_LABEL})*", f"{_ANY}@{_ANY}"),
    "hostname": (rf"{_HOST_LABEL}(?:\.{_HOST_LABEL})*", r"[\w.-]+"),
    "ipv4": (_IPV4, r"\d+(?:\.\d+){3}"),
    "ipv6": (_ipv6(), f"[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(?:%{_ANY})?"),
    "uuid": (f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}", rf"[\s\S]{{32}}{_ANY}"),
    "uri": (_uri("", relative=False), f"{_ANY}:{_ANY}"),
    "uri-reference": (_uri("", relative=True), _ANY),
    "iri": (_uri(_INTERNATIONAL, relative=False), f"{_ANY}:{_ANY}"),
    "iri-reference": (_uri(_INTERNATIONAL, relative=True), _ANY),
    "uri-template": (rf"(?:[!#$&(-;=?-\[\]_a-z~]|{_PERCENT}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*", _ANY),
    "regex": (_regex(), _ANY),
    "json-pointer": (_POINTER, _POINTER),
    "relative-json-pointer": (f"(?:0|[1-9][0-9]*)(?:#|{_POINTER})", rf"\d{_ANY}"),
}

NAMES = tuple(_FORMATS)
MAX_LENGTHS = {"hostname": 253}


def read_format(name: str) -> Pattern | None:
    """Return the pattern of a format, or None if it is only an annotation."""
    return _pattern(name) if name in _FORMATS else None


@cache
def _pattern(name: str) -> Pattern:
    narrow, wide = _FORMATS[name]
    return Pattern(f"format {name!r}", f"^(?:{narrow})$", f"^(?:{wide})$", is_format=True)
