"""Single dates and times as text, over a far wider range than Python's or Arrow's."""

import datetime
import re

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_ERA_DAYS = 146_097  # the Gregorian calendar repeats after 400 years
DAY_SECONDS = 86_400
DAY_NANOS = DAY_SECONDS * 10**9

_CLOCK = r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9})0*)?)?"
_TIME = re.compile(_CLOCK, re.ASCII)
_TIMESTAMP = re.compile(
    rf"(\d{{4,7}})-(\d\d)-(\d\d)( \(BC\))?(?:[ T]{_CLOCK} ?(?:Z|UTC|([+-])(\d\d)(?::?(\d\d))?)?)?( BC)?", re.ASCII
)


def day_number(year: int, month: int, day: int) -> int:
    """Days since 1970. Year 0 is 1 BC."""
    eras, year_of_era = divmod(year - 1, 400)
    return datetime.date(year_of_era + 1, month, day).toordinal() - _EPOCH + eras * _ERA_DAYS


COMMON_DAYS = (day_number(1, 1, 1), day_number(9999, 12, 31))


def format_date(days: int, clock: str = "") -> str:
    eras, day_of_era = divmod(days + _EPOCH - 1, _ERA_DAYS)
    date = datetime.date.fromordinal(day_of_era + 1)
    year = date.year + eras * 400
    return f"{year if year > 0 else 1 - year:04}-{date.month:02}-{date.day:02}{clock}{'' if year > 0 else ' BC'}"


def format_time(nanos: int) -> str:
    seconds, fraction = divmod(nanos, 10**9)
    digits = f".{fraction:09}".removesuffix("000") if fraction else ""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{digits}"


def format_timestamp(nanos: int, zone: str = "") -> str:
    days, clock = divmod(nanos, DAY_NANOS)
    return format_date(days, f" {format_time(clock)}{zone}")


def _clock_nanos(hours: str | None, minutes: str | None, seconds: str | None, fraction: str | None) -> int:
    whole = int(hours or 0) * 3600 + int(minutes or 0) * 60 + int(seconds or 0)
    nanos = whole * 10**9 + int((fraction or "").ljust(9, "0"))
    if nanos > DAY_NANOS:
        raise ValueError("past the end of the day")
    return nanos


def parse_time(text: str) -> int:
    """Nanoseconds since midnight."""
    if not (match := _TIME.fullmatch(text)):
        raise ValueError("not a time of day")
    return _clock_nanos(*match.groups())


def parse_timestamp(text: str) -> tuple[int, int]:
    """Nanoseconds since 1970 in UTC, and the offset in minutes that the text was written in."""
    if not (match := _TIMESTAMP.fullmatch(text)) or int(match[1]) == 0:
        raise ValueError("not a date")
    year = 1 - int(match[1]) if match[4] or match[12] else int(match[1])
    offset = (int(match[10] or 0) * 60 + int(match[11] or 0)) * (-1 if match[9] == "-" else 1)
    days = day_number(year, int(match[2]), int(match[3]))
    return days * DAY_NANOS + _clock_nanos(*match.group(5, 6, 7, 8)) - offset * 60 * 10**9, offset
