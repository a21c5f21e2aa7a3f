"""Language codes, as users, files and models variously write them."""

import functools
from collections.abc import Iterable
from typing import Any

from onmt.errors import importing_extra


@functools.lru_cache(4096)
def _parse(code: str) -> Any:
    """With its likely script and territory, so that `de`, `DE-de` and `deu_Latn` are equal."""
    import langcodes  # Its tables take long to load, and most runs need none.

    try:
        language = langcodes.Language.get(code).prefer_macrolanguage()
    except ValueError:
        return None
    if language.language == "no":  # Written Norwegian is Bokmål, unless it says otherwise.
        language = language.update_dict({"language": "nb"})
    return language.maximize() if language.language else None


def closest_language(wanted: str, codes: Iterable[str]) -> str | None:
    """Returns the code of the same language and script, preferring the same territory."""
    codes = list(codes)
    if wanted in codes:
        return wanted
    if len(wanted) > 35 or not (own := _parse(wanted)):
        return None
    territories = {
        code: other.territory
        for code in codes
        if (other := _parse(code)) and (other.language, other.script) == (own.language, own.script)
    }
    return min(territories, key=lambda x: territories[x] != own.territory, default=None)


def is_language(code: str) -> bool:
    """Whether it is one language's code. That of a family, such as `gem`, has no likely country."""
    from langcodes.data_dicts import LIKELY_SUBTAGS

    language = _parse(code)
    return language is not None and language.language in LIKELY_SUBTAGS


@functools.cache
def _locale(code: str) -> Any:
    with importing_extra("documents", "Naming languages"):
        from babel import Locale, localedata
    return Locale(code if localedata.exists(code) else "en")


@functools.cache
def _codes_by_name(code: str) -> dict[str, str]:
    return {name.casefold(): x for x, name in _locale(code).languages.items() if len(x) == 2}


def language_named(heading: str, languages: Iterable[str | None]) -> str | None:
    """The code of the language that a heading starts with, in English or one of those languages."""
    word = heading.replace("(", " ").partition(" ")[0].casefold()
    known = (_codes_by_name(base_code(code) or "en") for code in ("en", *languages))
    return next((codes[word] for codes in known if word in codes), None)


def base_code(code: str | None) -> str | None:
    """The usual code of a language, without a script or a territory: `de` for `deu_Latn`."""
    language = _parse(code) if code else None
    return language.language if language else None


def usual_code(code: str) -> str:
    """As LibreTranslate writes it: `de` for `deu_Latn`, but `zh-Hant` for `zho_Hant`."""
    if not (language := _parse(code)) or not (base := _parse(language.language or "")):
        return code
    return (
        f"{base.language}"
        if language.script == base.script
        else f"{base.language}-{language.script}"
    )


def language_name(code: str) -> str:
    """In English."""
    base, _, script = code.partition("-")
    name = str(_locale("en").languages.get(base, base))
    return f"{name} ({_locale('en').scripts.get(script, script)})" if script else name
