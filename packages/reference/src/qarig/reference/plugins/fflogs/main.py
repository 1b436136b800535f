"""A character's public rankings on FF Logs."""

from typing import Any
from urllib.parse import quote

from qarig.plugin_platform.sdk import Options

from .client import Client

REGIONS = "FFLOGS_REGIONS"
"""The host's dictionary of regions. Each has its servers as children, at any depth."""
SUMMARY = """
query Summary($name: String!, $server: String!, $region: String!) {
  characterData {
    character(name: $name, serverSlug: $server, serverRegion: $region) { name zoneRankings }
  }
}
"""


def _find(nodes: list[dict[str, Any]], name: str) -> str | None:
    for node in nodes:
        if node.get("children"):
            if slug := _find(node["children"], name):
                return slug
        elif name.casefold() in (str(node["label"]).casefold(), str(node["value"]).casefold()):
            return str(node["value"])
    return None


class Rankings:
    def __init__(self, options: Options) -> None:
        self._host, self._client = options.host, Client(options)

    def health(self) -> dict[str, Any]:
        return {"ok": True}

    async def get_character_summary(self, input: dict[str, Any]) -> dict[str, Any]:
        server, region = await self._locate(input)
        variables = {"name": input["name"], "server": server, "region": region}
        data = await self._client.query(SUMMARY, variables)
        character = data["characterData"]["character"]
        zone = (character or {}).get("zoneRankings") or {}
        path = "/".join(quote(part, safe="") for part in (region.lower(), server, input["name"]))
        return {
            **variables,
            "found": character is not None,
            "url": f"{self._client.site}/character/{path}",
            "bestAverage": zone.get("bestPerformanceAverage"),
            "encounters": [
                {
                    "name": ranking["encounter"]["name"],
                    "percentile": ranking["rankPercent"],
                    "kills": ranking["totalKills"],
                    "job": ranking.get("bestSpec"),
                }
                for ranking in zone.get("rankings", [])
                if ranking.get("totalKills")
            ],
        }

    async def _locate(self, input: dict[str, Any]) -> tuple[str, str]:
        """The server's slug and region. A name that no dictionary has is taken for a slug."""
        name = input.get("server") or await self._host.get_config("FFLOGS_DEFAULT_SERVER")
        if not name:
            raise ValueError("name a server, or set FFLOGS_DEFAULT_SERVER")
        asked = input.get("region", "").upper()
        for region in await self._host.relation_tree(REGIONS):
            if asked in ("", region["value"].upper()) and (slug := _find(region["children"], name)):
                return slug, region["value"].upper()
        if fallback := asked or await self._host.get_config("FFLOGS_DEFAULT_SERVER_REGION"):
            return name, fallback.upper()
        raise LookupError(f"the region of {name} is not known; name it")


def create_plugin(options: Options) -> Rankings:
    return Rankings(options)
