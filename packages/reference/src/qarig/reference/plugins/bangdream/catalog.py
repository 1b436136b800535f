"""Bestdori's song list. Its per-server values are lists in the order of `SERVERS`."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

SERVERS = ("jp", "en", "tw", "cn", "kr")


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _by_server(values: Sequence[Any] | None) -> dict[str, Any]:
    return {server: value for server, value in zip(SERVERS, values or (), strict=False) if value}


def condense(answer: object) -> dict[str, Any]:
    """What is worth keeping of `/api/songs/all.7.json`, by song id."""
    rows = answer.items() if isinstance(answer, dict) else ()
    return {
        number: {
            "titles": titles,
            "servers": list(_by_server(song.get("publishedAt"))),
            "jacket": next(iter(song.get("jacketImage") or ()), None),
            "levels": [chart["playLevel"] for chart in song.get("difficulty", {}).values()],
        }
        for number, song in rows
        if number.isdecimal() and (titles := _by_server(song.get("musicTitle")))
    }


def search(songs: dict[str, Any], query: str, servers: Sequence[str]) -> list[dict[str, Any]]:
    """By id, or by all the words of the query. Exact hits come first."""
    wanted, hits = _fold(query).strip(), []
    for number, song in songs.items():
        titles = [_fold(title) for title in song["titles"].values()]
        exact = wanted in (number, *titles)
        if exact or any(all(word in title for word in wanted.split()) for title in titles):
            shown = next(song["titles"][s] for s in (*servers, *SERVERS) if s in song["titles"])
            hits.append((not exact, int(number), shown, song["levels"]))
    return [{"id": id, "title": title, "levels": levels} for _, id, title, levels in sorted(hits)]


def jacket_path(number: int, song: dict[str, Any], servers: Sequence[str]) -> str:
    """Jackets come in bundles of ten, named for the last id, from a server that has the song."""
    server = next((s for s in (*servers, *SERVERS) if s in song["servers"]), SERVERS[0])
    bundle = f"musicjacket{math.ceil(number / 10) * 10}"
    name = f"assets-star-forassetbundle-startapp-musicjacket-{bundle}-{song['jacket'].lower()}"
    return f"/assets/{server}/musicjacket/{bundle}_rip/{name}-jacket.png"
