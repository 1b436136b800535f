"""Keeps Bestdori's song list in storage, searches it, and fetches jackets."""

from typing import Any

from qarig.plugin_platform.sdk import HostError, Options

from . import catalog

PNG = b"\x89PNG\r\n\x1a\n"
RETRY_PAUSE_MS = 500


class Songs:
    def __init__(self, options: Options) -> None:
        self._host, config = options.host, options.runtime.config_snapshot
        self._base = config.get("BANGDREAM_TSUGU_BESTDORI_BASE_URL", "https://bestdori.com")
        self._file = f"{config.get('BANGDREAM_TSUGU_CACHE_ROOT', 'cache')}/songs.json"
        self._retries = int(config.get("BANGDREAM_TSUGU_RETRY_COUNT", 2))
        self._timeout_ms = int(config.get("BANGDREAM_TSUGU_REQUEST_TIMEOUT_MS", 8000))
        main = config.get("BANGDREAM_TSUGU_MAIN_SERVER", "jp")
        shown = config.get("BANGDREAM_TSUGU_DISPLAYED_SERVERS", "").split(",")
        self._servers = [server.strip().lower() for server in (main, *shown)]
        self._songs: dict[str, Any] = {}

    async def activate(self) -> None:
        try:
            self._songs = await self._host.read_json_file(self._file)
        except HostError as error:
            if error.code != "not_found":
                await self._host.warn(f"the saved songs will be fetched again: {error}")

    def health(self) -> dict[str, Any]:
        return {"ok": True, "songs": len(self._songs)}

    async def sync_bestdori_main_data(self, _: object) -> dict[str, Any]:
        songs = await self._download()
        await self._host.write_json_file(self._file, songs)
        self._songs = songs
        return {"songs": len(songs)}

    async def search_song(self, input: dict[str, Any]) -> dict[str, Any]:
        hits = catalog.search(await self._known(), str(input["query"]), self._servers)
        return {"total": len(hits), "songs": hits[: input.get("limit", 10)]}

    async def get_song_jacket(self, input: dict[str, Any]) -> dict[str, Any]:
        song = (await self._known()).get(str(input["id"]))
        if not song or not song["jacket"]:
            raise LookupError(f"there is no jacket for song {input['id']}")
        path = catalog.jacket_path(input["id"], song, self._servers)
        image = await self._fetch("request_buffer", path)
        # For a missing asset the site answers 200, with its home page.
        if not image.startswith(PNG):
            raise LookupError(f"Bestdori has no jacket for song {input['id']}")
        return {"id": input["id"], "mediaType": "image/png", "image": image}

    async def _known(self) -> dict[str, Any]:
        """Before the first sync an operation fetches the list, but may not save it."""
        self._songs = self._songs or await self._download()
        return self._songs

    async def _download(self) -> dict[str, Any]:
        if songs := catalog.condense(await self._fetch("request_json", "/api/songs/all.7.json")):
            return songs
        raise RuntimeError("Bestdori's song list is empty; the saved one is kept")

    async def _fetch(self, method: str, path: str, attempt: int = 0) -> Any:
        url = self._base.rstrip("/") + path
        try:
            return await getattr(self._host, method)(url, {"timeoutMs": self._timeout_ms})
        except HostError as error:
            passing = error.code in ("http_failed", "http_timeout") or (error.status or 0) >= 500
            if not passing or attempt >= self._retries:
                raise
        await self._host.sleep(RETRY_PAUSE_MS * 2**attempt)
        return await self._fetch(method, path, attempt + 1)


def create_plugin(options: Options) -> Songs:
    return Songs(options)
