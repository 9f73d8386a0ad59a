"""Which column plays which role."""

from collections.abc import Iterable

USUAL_HEADERS = {
    "user": "user userid uid customerid customer visitorid memberid reviewerid accountid username",
    "item": "item itemid iid movieid productid product sku isbn asin parentasin bookid articleid adid "
    "trackid songid videoid contentid businessid movie",
    "rating": "rating ratings bookrating stars label click clicked isclick isclicked liked overall",
    "event": "event eventtype eventname action actiontype interactiontype behaviortype",
    "timestamp": "timestamp ts eventtime eventtimestamp datetime time createdat ratedat unixtime "
    "unixreviewtime timestampms timems eventdate date",
    "request": "request requestid impressionid pageviewid searchid queryid slateid",
    "title": "title itemtitle movietitle booktitle producttitle name itemname productname",
}
"""Each role's usual headers in `plain` form, the likeliest first."""


def plain(header: str) -> str:
    """A header without what people vary: letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, header.casefold())) or header.strip()


def matching(headers: list[str], names: Iterable[str]) -> list[str]:
    """The headers that spell one of the names, in the names' order, exact spellings first."""
    found: list[str] = []
    for name in names:
        alike = [header for header in headers if plain(header) == plain(name)]
        found += sorted(alike, key=lambda header: header != name)
    return list(dict.fromkeys(found))


def candidates(headers: list[str], role: str, *preferred: str | None) -> list[str]:
    """The headers that could play a role, best first."""
    return matching(headers, [*filter(None, preferred), *USUAL_HEADERS[role].split()])
