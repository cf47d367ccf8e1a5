"""Keeps secrets out of what is shown, logged, cached or sent on."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Callable

from .patterns import lazy

MASK = "***"
HIDDEN = f"{MASK}@"
# Gives what stands in a secret's place.
Mask = Callable[[str], str]
MASKED = lazy(r"\*\*\*(?:\[[0-9a-f]{1,8}\])?")

# Repeats before a required part are bounded, so that the time is linear in the text.
WORDS = "password|passwd|passphrase|secret|token|credential"
NAME = rf"(?:(?:{WORDS})\w{{0,20}}|(?<!by)(?<!com)pass|pwd?|psk|auth|authorization|key)"
QUOTED = "|".join(
    (
        r"""(?:"{3}|'{3}(?!'))[\s\S]{0,4096}?(?:"{3}|'{3})|(?<==)"[^"\\=]{0,4096}"(?=\r?\n)""",  # over several lines
        r"""[|>][+-]?\r?\n(?P<indent> +).*(?:\n(?P=indent).*)*""",  # YAML's block
        r"""\[? ?\\"[^"\n]*"?|\[? ?(?:""(?="))?"(?:\\.|[^"\n])*"?""",
        r"""\$'(?:\\.|[^'\n])*'?|\[? ?'(?:[^'\n]|'\\''|'"'"'|'')*'?""",
    )
)
NO_SECRET = r"(?!\*\*\*|/(?:etc|run|usr|var)/)"
VALUE = rf"{NO_SECRET}(?:{QUOTED}|(?:(?:Basic|Bearer) +)?\S+)"
PREFIXES = "nvapi-|hf_|gh[opsu]_|github_pat_|glpat-|dckr_pat_|xox[abp]-|AKIA|ASIA|eyJ"
URL = lazy(r"""(?<=://)[^\s"<>]+""")
PRIVATE_KEY = lazy(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL)
# In each, what follows the group is the secret.
SECRETS = tuple(
    map(
        lazy,
        (
            rf"""(?i)((?:Environment=|" )"\w{{0,64}}{NAME}=){NO_SECRET}[^"\n]+""",
            rf"""(?i)({NAME}(?:\\?["'])?[ \t]{{0,9}}[=:][ \t]{{0,9}}){VALUE}""",
            rf"(?i)((?<![\w-])(?:--?|setenv )[\w-]{{0,30}}{NAME} {{1,9}})(?!-){VALUE}",
            # In a sentence, only a word with a digit or an inner capital: "token expired" stays.
            rf"(\b(?i:{WORDS}) (?:is )?){NO_SECRET}(?=\S{{1,64}}?[0-9A-Z])\S{{6,}}",
            r"""((?:\s-[uU]|--user|--proxy-user|-creds)[ =]?["']?[^\s:]{1,64}:)\S+""",
            r"""(\blogin [^\n;|&]{0,200}?(?<=\s)-p ?)\S+""",
            r"""((?<![^\s="'])[\w.@\\-]{1,64}:)(?!//)[^\s@]{1,128}(?=@[\w\[])""",
            r"""(://[^\s/:]{1,64}:)"[^\s"]+"(?=@)""",
            r"((?:Basic|Bearer) )[\w.+/=~-]{8,}",
            rf"(\b(?:{PREFIXES}))[\w.-]{{16,}}",
            r"(\bK10)\w{0,128}::\S+",  # k3s and RKE2
        ),
    )
)
MAY_HOLD_SECRET = lazy(rf"(?i)://|@|\*|pass|pw|psk|secret|token|cred|auth|key|-u|login|basic|bearer|K10|{PREFIXES}")
# Such as ubuntu2404 and AppStream.
PLAIN_WORD = lazy(r"[a-z]+[0-9]{0,4}|(?:[A-Z][a-z]{2,})+")
KNOWN_NAME = lazy("(?i:nvidia)|cuda|RPM-GPG-KEY")


def _stars(secret: str) -> str:
    return MASK


class Numbered:
    """A mask that keeps different secrets different. Its number is the order of appearance, and so tells nothing."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, secret: str) -> str:
        if MASKED.fullmatch(secret):
            return secret
        return f"{MASK}[{self._numbers.setdefault(secret, len(self._numbers) + 1)}]"


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", HIDDEN, url)


def _is_token(part: str) -> bool:
    """Whether a part of a URL's path looks like the token that private repositories put there."""
    if not re.fullmatch(r"[\w=+-]+", part) or KNOWN_NAME.search(part):
        return False
    if len(part) >= 16 and re.search("[0-9A-Z]", part):
        return True
    return any(not PLAIN_WORD.fullmatch(word) for word in re.findall("[A-Za-z0-9]{8,}", part))


def _location(text: str, mask: Mask, path_part: Mask) -> str:
    """What follows a URL's `://`, masked. A password may hold any character, so all up to the last @ goes."""
    credentials, at, rest = text.rpartition("@")
    if "?" in credentials:  # the @ may be in the query
        return mask(text)
    place, mark, query = rest.partition("?")
    server, *path = place.split("/")
    shown = "/".join((f"{mask(credentials)}@{server}" if at else server, *map(path_part, path)))
    return f"{shown}?{mask(query)}" if mark else shown


def masked(text: str, mask: Mask) -> str:
    """The text with a mask in place of whatever looks like a credential."""
    if not MAY_HOLD_SECRET.search(text):
        return text

    def path_part(part: str) -> str:
        name = part.rstrip("'`),.:;")  # of the sentence around the URL
        return mask(name) + part[len(name) :] if _is_token(name) else part

    text = PRIVATE_KEY.sub(lambda found: mask(found[0]), text)
    text = URL.sub(lambda found: _location(found[0], mask, path_part), text)
    for pattern in SECRETS:
        text = pattern.sub(lambda found: found[1] + mask(found[0][len(found[1]) :]), text)
    return text


def scrubbed(text: str) -> str:
    """The text as it may be shown, with *** for each credential. Doing it twice changes nothing more."""
    return MASKED.sub(MASK, masked(text, _stars))


def quoted(value: object) -> str:
    """A refused value, in quotes, for a message. It is malformed, so more of it goes than of a URL in a sentence."""
    text = str(value)
    before, __, server = text.rpartition("@")
    if ":" in before:
        scheme = re.match(r"\w+://", before)
        text = f"{scheme[0] if scheme else ''}{HIDDEN}{server}"
    place, __, query = text.partition("?")
    return repr(scrubbed(f"{place}?{MASK}" if "=" in query else text))


@lru_cache(None)
def _fingerprinted(part: str) -> str:
    """A part of a repository's path, with a hash in place of a token."""
    if not _is_token(part):
        return part if MASKED.fullmatch(part) else scrubbed(part)
    import hashlib  # slow to import, and seldom needed

    digest = hashlib.pbkdf2_hmac("sha256", part.encode(), b"gpunode.core repository", 20_000)
    return f"{MASK}[{digest.hex()[:8]}]"


def address(url: str) -> str:
    """A repository's URL without its secrets, in a form that plans can compare.

    A token in the path gives way to a short, slow hash, so that the controller can tell whether the node has the URL
    that a variable names. Passwords and queries, which a variable cannot hold, leave no trace. Doing it twice changes
    nothing more.
    """
    scheme, separator, rest = url.partition("://")
    return f"{scheme}://{_location(rest, _stars, _fingerprinted)}" if separator and scheme != "file" else url
