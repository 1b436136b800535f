"""Resolves a Final Fantasy XIV item through XIVAPI v2, and prices it through Universalis v2."""

import re
from typing import Any
from urllib.parse import quote

from qarig.plugin_platform.sdk import HostError, Options

DEFAULTS = {
    "FF14_XIVAPI_BASE_URL": "https://v2.xivapi.com/api",
    "FF14_XIVAPI_CHS_BASE_URL": "https://xivapi-v2.xivcdn.com/api",
    "FF14_UNIVERSALIS_BASE_URL": "https://universalis.app/api/v2",
}
FIELDS = "Name,IsUntradable"
LISTINGS = 5


def _item(row: dict[str, Any]) -> dict[str, Any]:
    fields = row["fields"]
    return {"id": row["row_id"], "name": fields["Name"], "tradable": not fields.get("IsUntradable")}


class Market:
    def __init__(self, options: Options) -> None:
        self._host = options.host

    def health(self) -> dict[str, Any]:
        return {"ok": True}

    async def resolve_item(self, input: dict[str, Any]) -> dict[str, Any]:
        """`item` is null unless one item is meant. `candidates` then has what came close."""
        wanted = str(input["item"]).strip()
        language = input.get("language") or ("chs" if re.search("[一-鿿]", wanted) else "en")
        base = "FF14_XIVAPI_CHS_BASE_URL" if language == "chs" else "FF14_XIVAPI_BASE_URL"
        query = {"fields": FIELDS, "language": language}
        if wanted.isdecimal():
            row = await self._get(base, f"sheet/Item/{int(wanted)}", query)
            found = [_item(row)] if row and row["fields"]["Name"] else []
        else:
            # A quote would end the query's string, so it and its escape are dropped.
            name = re.sub(r'["\\]', "", wanted)
            query |= {"sheets": "Item", "query": f'Name~"{name}"', "limit": 10}
            answer = await self._get(base, "search", query) or {}
            found = [_item(row) for row in answer.get("results", [])]
        exact = [item for item in found if item["name"].casefold() == wanted.casefold()]
        if exact or len(found) == 1:
            return {"item": (exact or found)[0], "candidates": []}
        return {"item": None, "candidates": found}

    async def get_price(self, input: dict[str, Any]) -> dict[str, Any]:
        world = input.get("world") or await self._host.get_config("FF14_DEFAULT_WORLD")
        if not world:
            raise ValueError("name a world, or set FF14_DEFAULT_WORLD")
        resolved = await self.resolve_item(input)
        board: dict[str, Any] = {}
        if (item := resolved["item"]) and item["tradable"]:
            query: dict[str, Any] = {"listings": LISTINGS, "entries": 0}
            query |= {"hq": input["hq"]} if "hq" in input else {}
            path = f"{quote(world, safe='')}/{item['id']}"
            if (answer := await self._get("FF14_UNIVERSALIS_BASE_URL", path, query)) is None:
                raise LookupError(f"Universalis has no market for {item['name']} on {world}")
            board = answer
        listings = [
            {
                "price": listing["pricePerUnit"],
                "quantity": listing["quantity"],
                "hq": listing["hq"],
                "world": listing.get("worldName") or board.get("worldName") or world,
            }
            for listing in board.get("listings", [])[:LISTINGS]
        ]
        # With nothing on sale Universalis says 0, which is no price.
        return resolved | {
            "world": world,
            "minPrice": board.get("minPrice") or None,
            "averagePrice": board.get("currentAveragePrice") or None,
            "listings": listings,
        }

    async def _get(self, base_key: str, path: str, query: dict[str, Any]) -> Any:
        base = await self._host.get_config(base_key) or DEFAULTS[base_key]
        try:
            return await self._host.request_json(f"{base.rstrip('/')}/{path}", {"query": query})
        except HostError as error:
            if error.status == 404:
                return None
            raise


def create_plugin(options: Options) -> Market:
    return Market(options)
