import json
import random

import jsonschema
import pytest

from qarig.plugin_platform import (
    PackageError,
    discover,
    load_package,
    manifest_schema,
    parse_manifest,
    read_manifest,
)

MANIFEST = {
    "pluginKey": "weather",
    "name": "天气",
    "version": "1.2.0-rc.1",
    "entry": "./src/index.ts",
    "permissions": ["runtime.http", "bot.reply"],
    "runtime": {
        "workerType": "thread",
        "timeoutMs": 100.0,
        "memoryMb": 64,
        "maxConcurrency": 1,
        "configKeys": [" B ", "", "A", "B"],
    },
    "configSchema": {"type": "object", "properties": {"city": {"type": "string"}}},
    "operations": [{"key": "weather.now", "handlerName": "now", "timeoutMs": 5}],
    "tasks": [{"key": "a.b-c", "handlerName": "x", "timeoutMs": 5, "defaultCron": "0 */6 * * *"}],
    "assets": [{"key": "art", "path": "src/assets"}],
}


def problems(data):
    with pytest.raises(PackageError) as caught:
        parse_manifest(data)
    return {(problem.code, problem.path): problem.message for problem in caught.value.problems}


def test_a_manifest_is_normalized_and_meets_the_published_schema():
    manifest = parse_manifest(MANIFEST)
    assert (manifest.key, manifest.entry) == ("weather", "src/index.ts")
    assert manifest.config_keys == ("B", "A", "city")
    assert manifest.min_api_sdk_version == "1.0.0"
    assert manifest.tasks[0].enabled
    assert parse_manifest(manifest.to_json()) == manifest
    jsonschema.validate(MANIFEST, manifest_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(MANIFEST | {"pluginKey": "No"}, manifest_schema())


def test_all_problems_come_at_once():
    operation = {"key": "a.b", "handlerName": "x", "timeoutMs": 1}
    found = problems(
        MANIFEST
        | {
            "version": "1.0",
            "entry": "../x.py",
            "permissions": ["runtime.htp"],
            "runtime": {"timeoutMs": 0, "memoryMB": 1, "maxConcurency": 1},
            "configSchema": {"$ref": "other.json"},
            "operations": [operation | {"inputSchema": {"type": "text"}}, operation],
            "tasks": [operation | {"defaultCron": "61 * * * *"}],
        }
    )
    assert set(found) == {
        ("invalid", "version"),
        ("invalid", "entry"),
        ("unknown_permission", "permissions[0]"),
        ("invalid", "runtime.timeoutMs"),
        ("missing", "runtime.maxConcurrency"),
        ("unknown_field", "runtime.maxConcurency"),
        ("invalid", "configSchema"),
        ("invalid", "operations[0].inputSchema"),
        ("duplicate", "operations[1].key"),
        ("invalid", "tasks[0].defaultCron"),
    }
    assert "'maxConcurrency'" in found["unknown_field", "runtime.maxConcurency"]


def test_no_wrong_value_gives_anything_but_problems():
    rng, refused = random.Random(7), 0
    junk = [None, True, -1, 1.5, "", "x", [], [[]], [None], {}, {"a": 1}, {"$ref": 1}, "\0"]
    for _ in range(400):
        node = data = json.loads(json.dumps(MANIFEST))
        while True:
            place = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not isinstance(node[place], dict | list) or rng.random() < 0.3:
                break
            node = node[place]
        node[place] = rng.choice(junk)
        try:
            parse_manifest(data)
        except PackageError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_alike(tmp_path, encoding):
    text = json.dumps(MANIFEST, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "plugin.json").write_bytes(text.encode(encoding))
    assert read_manifest(tmp_path / "plugin.json") == parse_manifest(MANIFEST)


def test_a_bad_folder_or_a_repeated_key_costs_only_itself(package, root):
    package("zebra", "raise SystemExit('discovery must not import this')")
    package("apple").rename(root / "apple-2")
    package("apple")
    (package("broken") / "plugin.json").write_text("{")
    (root / "notes.txt").touch()
    found = discover(root, root / "absent")
    assert [descriptor.key for descriptor in found.descriptors] == ["apple", "zebra"]
    assert {folder.name: error.problems[0].code for folder, error in found.rejected} == {
        "absent": "unreadable",
        "apple-2": "duplicate",
        "broken": "unreadable",
    }


def test_links_do_not_lead_out_of_a_root_or_a_package(package, root, tmp_path):
    outside = package("outside").rename(tmp_path / "outside")
    (root / "linked").symlink_to(outside)
    (package("inner") / "main.py").unlink()
    (root / "inner" / "main.py").symlink_to(outside / "main.py")
    found = discover(root)
    assert not found.descriptors
    assert [e.problems[0].code for _, e in found.rejected] == ["outside_package", "outside_roots"]
    with pytest.raises(PackageError, match="outside the controlled roots"):
        load_package(outside, roots=[root])
