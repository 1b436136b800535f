BEGIN TRANSACTION;
CREATE TABLE installations (
        plugin TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, content_hash TEXT NOT NULL,
        enabled INTEGER NOT NULL, FOREIGN KEY (plugin, content_hash) REFERENCES versions);
INSERT INTO "installations" VALUES('greeter','f9ef42b5-2508-4328-b5bb-e0109296cce5','fb64d3c62961fc66df4ab4625d32bd135045f7856a92dbccac2440a77f593f4c',0);
CREATE TABLE plugins (key TEXT PRIMARY KEY, created_at TEXT NOT NULL);
INSERT INTO "plugins" VALUES('greeter','2026-12-25T09:40:24.523562+00:00');
CREATE TABLE task_runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, plugin TEXT NOT NULL, task TEXT NOT NULL,
        trigger TEXT NOT NULL, status TEXT NOT NULL, started_at TEXT NOT NULL,
        finished_at TEXT, error TEXT);
CREATE TABLE versions (
        plugin TEXT NOT NULL REFERENCES plugins, content_hash TEXT NOT NULL, version TEXT NOT NULL,
        manifest TEXT NOT NULL, created_at TEXT NOT NULL, PRIMARY KEY (plugin, content_hash));
INSERT INTO "versions" VALUES('greeter','fb64d3c62961fc66df4ab4625d32bd135045f7856a92dbccac2440a77f593f4c','0.1.0','{"key":"greeter","version":"0.1.0","entry":"main.py","runtime":{"timeoutMs":10000,"memoryMb":128,"maxConcurrency":4,"workerType":"child-process","configKeys":["GREETER_GREETING"]},"minApiSdkVersion":"1.0.0","description":"Greets people.","legacyAliases":[],"permissions":["plugin.config.read"],"operations":[{"key":"greeter.greet","handlerName":"greet","description":"Greet somebody by name.","timeoutMs":5000,"aliases":["greet"],"inputSchema":{"type":"object","properties":{"name":{"type":"string","minLength":1}},"additionalProperties":false,"examples":[{"name":"Ada"}]},"outputSchema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}}],"events":[],"tasks":[],"assets":[],"migrations":[]}','2026-12-25T09:40:24.523562+00:00');
CREATE INDEX runs_of_task ON task_runs (task, id);
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 1;
