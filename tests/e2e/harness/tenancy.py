"""Calls every route of every dialect as one organisation, about the things of another.

With an API key, the reply must be the one that things which do not exist get. With a token of the
caller's own, it must be a refusal. No reply may hold anything of the other's, and nothing of the
other's may change. A route that is not in CASES fails the walk.
"""

import hashlib
import http.client
import json
import re
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from .client import Client
from .server import space

CANARY = "canary"  # In every name and text of the victim's.
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "c2l4dGVlbiBieXRlcyBvaw==",
}


@dataclass
class Case:
    """`expects` is one of:

    absent   as for what does not exist, and the request got as far as looking for it
    same     as for what does not exist, whatever that is
    own      it succeeds, within the caller's organisation
    refused  401 or 403
    """

    expects: str
    body: object = None  # "<x>" stands for the thing x, here and in the query.
    query: str = ""
    headers: dict = field(default_factory=dict)
    control: bool = True  # For a GET: the owner's same request is tried, and must find it.


def absent(body=None, **more):
    return Case("absent", body, **more)


def own(body=None, **more):
    return Case("own", body, **more)


def refused(body=None, **more):
    return Case("refused", body, **more)


def each(prefix, suffixes, *cases):
    return {prefix + suffix: list(cases) for suffix in suffixes.split()}


BOX = "/v1/sandboxes/{id}"
E2B_BOX = "/sandboxes/{id*}"
TAG = "/v1/templates/{name}/tags/{tag}"
VOLUME = "/v1/volumes/{volume}"
FILE = {"path": "/tmp/f"}
# The owner's request would start a VM for the volume.
VOLUME_FILE = {"query": "path=/f", "control": False}
OTHER_ORG = refused(query="org=<org>", control=False)

NATIVE = {
    **each("GET /", "health openapi.json v1/host v1/whoami v1/encryption-key", own()),
    **each("GET /v1/", "templates builds volumes secrets network-logs network-profiles", own()),
    "GET /v1/sandboxes": [own(), OTHER_ORG],
    "POST /v1/sandboxes": [
        absent({"template": "<template>"}),
        absent({"snapshot": "<snapshot>"}),
        absent({"template": "base", "secrets": [{"name": "<secret>"}]}),
        absent({"template": "base", "volumes": [{"volume": "<volume>", "path": "/mnt/v"}]}),
    ],
    "POST /v1/sandboxes:run": [
        absent({"template": "<template>", "process": {"command": ["true"]}}),
        absent({"snapshot": "<snapshot>", "process": {"command": ["true"]}}),
    ],
    f"GET {BOX}": [absent()],
    f"DELETE {BOX}": [absent()],
    f"PATCH {BOX}": [absent({"network_policy": {"mode": "inherit_template_default"}})],
    **each(f"POST {BOX}:", "pause suspend wake resume restore restart fork checkpoint", absent()),
    **each(f"POST {BOX}:", "enable_snapshots disable_snapshots", absent()),
    f"POST {BOX}:set_timeout": [absent({"timeout": "1h"})],
    f"POST {BOX}:rollback": [absent({"snapshot_name": "<snapshot>"})],
    f"POST {BOX}:save_template": [absent({"name": "taken"})],
    **each(f"GET {BOX}/", "stats console snapshots snapshots/{snapshot} ports", absent()),
    **each(f"GET {BOX}/", "sessions sessions/{session_id} ports/{port}/connect", absent()),
    **each(f"GET {BOX}/processes", "/{process_id} /{process_id}/output", absent()),
    f"GET {BOX}/processes": [absent()],
    **each(f"GET {BOX}/network-", "policy policy/suggestion log questions", absent()),
    **each(f"POST {BOX}/network-policy:", "allow deny", absent({"destinations": [{"ip": "::2"}]})),
    f"POST {BOX}/network-questions/{{question_id}}:answer": [absent({"answer": "once"})],
    f"PUT {BOX}/network-policy": [absent({"egress": {"default_action": "deny"}})],
    f"PUT {BOX}/secrets/{{name}}": [absent({})],
    f"DELETE {BOX}/secrets/{{name}}": [absent()],
    f"POST {BOX}/network-policy:check": [absent({"attempts": []})],
    **each(f"DELETE {BOX}/", "snapshots/{snapshot} sessions/{session_id}", absent()),
    **each(f"POST {BOX}/", "commands process-sessions", absent({"command": ["true"]})),
    **each(f"POST {BOX}/", "terminal-sessions ports/{port}/open ports/{port}/close", absent()),
    f"POST {BOX}/file-watch-sessions": [absent(FILE)],
    **each(f"POST {BOX}/processes/{{process_id}}:", "kill attach", absent()),
    f"POST {BOX}/processes/{{process_id}}:signal": [absent({"signal": 9})],
    f"GET {BOX}/files": [absent(query="path=/tmp/f")],
    f"PUT {BOX}/files": [absent(b"x", query="path=/tmp/f")],
    f"GET {BOX}/archive": [absent(query="path=/tmp/f")],
    f"PUT {BOX}/archive": [absent(bytes(1024), query="path=/tmp")],
    **each(f"POST {BOX}/files:", "stat list mkdir remove", absent(FILE)),
    **each(f"POST {BOX}/files:", "changes_enable changes_disable modified", absent()),
    f"POST {BOX}/files:read": [absent({**FILE, "length": 9})],
    f"POST {BOX}/files:write": [absent({**FILE, "data_base64": ""})],
    f"POST {BOX}/files:write_batch": [absent({"entries": []})],
    f"POST {BOX}/files:rename": [absent({"old_path": "/tmp/f", "new_path": "/tmp/g"})],
    f"POST {BOX}/files:symlink": [absent({**FILE, "target": "t"})],
    "GET /v1/operations/{operation_id}": [absent()],
    "GET /v1/sessions/{session_id}/events": [refused()],
    "GET /v1/sessions/{session_id}/attach": [refused(headers=UPGRADE)],
    "GET /v1/templates/{name}": [absent()],
    "DELETE /v1/templates/{name}": [absent()],
    f"GET {TAG}": [absent()],
    f"DELETE {TAG}": [absent()],
    f"PUT {TAG}": [absent({"source": "<template>"})],
    f"PATCH {TAG}": [absent({"description": "changed"})],
    "POST /v1/build-uploads": [own(b"other bytes")],
    "POST /v1/builds": [absent({"name": "taken", "archive": "<upload>"})],
    **each("GET /v1/builds/", "{id} {id}/logs", absent()),
    "POST /v1/builds/{id}/cancel": [absent()],
    "DELETE /v1/build-cache": [own()],
    "POST /v1/volumes": [own({"name": "<volume_name>", "size_mib": 128})],
    f"GET {VOLUME}": [absent()],
    f"DELETE {VOLUME}": [absent()],
    f"GET {VOLUME}/files": [absent(**VOLUME_FILE)],
    f"PUT {VOLUME}/files": [absent(b"x", **VOLUME_FILE)],
    f"GET {VOLUME}/archive": [absent(**VOLUME_FILE)],
    f"PUT {VOLUME}/archive": [absent(bytes(1024), **VOLUME_FILE)],
    **each(f"POST {VOLUME}/files:", "stat list mkdir remove", absent({"path": "/f"})),
    "GET /v1/secrets/{name}": [absent()],
    "PUT /v1/secrets/{name}": [absent({"hosts": ["a.test"]})],
    "DELETE /v1/secrets/{name}": [absent()],
    "POST /v1/encryption-key:rewrap": [own()],
    "GET /v1/api-keys": [own(), OTHER_ORG],
    "GET /v1/audit-log": [own(), OTHER_ORG],
    "POST /v1/api-keys": [own({"name": "<key_name>"}), refused({"name": "in"}, query="org=<org>")],
    "DELETE /v1/api-keys/{name}": [absent(), OTHER_ORG],
    **each("GET /v1/", "orgs orgs/{org}", refused(control=False)),
    **each("GET /v1/cluster/", "workers workers/{id}", refused(control=False)),
    "POST /v1/orgs": [refused({"name": "<org>"})],
    "PATCH /v1/orgs/{org}": [refused({"disabled": True})],
    "DELETE /v1/orgs/{org}": [refused()],
    "POST /v1/cluster/workers/{id}:drain": [refused()],
}

E2B_CREATE = [
    absent({"templateID": "<template>"}),
    absent({"templateID": "base", "volumeMounts": [{"name": "<volume_name>", "path": "/mnt/v"}]}),
]
E2B = {
    **each("GET /", "sandboxes v2/sandboxes templates v2/templates volumes secrets", own()),
    "GET /snapshots": [own(), Case("same", query="sandboxID=<e2b_sandbox>")],
    **each("POST /", "sandboxes v2/sandboxes", *E2B_CREATE),
    **each("GET ", f"{E2B_BOX} {E2B_BOX}/metrics {E2B_BOX}/logs /v2{E2B_BOX}/logs", absent()),
    f"DELETE {E2B_BOX}": [absent()],
    **each(f"POST {E2B_BOX}/", "pause connect resume fork snapshots", absent()),
    f"POST /v2{E2B_BOX}/connect": [absent()],
    f"POST {E2B_BOX}/timeout": [absent({"timeout": 1})],
    f"POST {E2B_BOX}/refreshes": [absent({"duration": 1})],
    f"PUT {E2B_BOX}/network": [absent()],
    **each("GET /", "v2/templates/{id*} templates/aliases/{name*} templates/{id*}/tags", absent()),
    "DELETE /templates/{id*}": [absent()],
    "POST /templates/tags": [absent({"target": "<template>", "tags": ["taken"]})],
    "DELETE /templates/tags": [absent({"name": "<template>", "tags": ["default"]})],
    "POST /v3/templates": [own({"name": "<build_name>"})],
    "GET /templates/{id}/files/{hash}": [Case("same")],
    "PUT /templates/{id}/files/{hash}": [refused(b"x", query="org=<org_id>&token=<upload_token>")],
    "POST /v2/templates/{id}/builds/{build}": [absent({"fromTemplate": "base"})],
    "GET /templates/{id}/builds/{build}/status": [absent()],
    "POST /volumes": [own({"name": "another"})],
    "GET /volumes/{id}": [absent()],
    "DELETE /volumes/{id}": [absent()],
    **each("GET /volumecontent/{id}/", "file dir path", refused(**VOLUME_FILE)),
    "PUT /volumecontent/{id}/file": [refused(b"x", **VOLUME_FILE)],
    "POST /volumecontent/{id}/dir": [refused(**VOLUME_FILE)],
    "PATCH /volumecontent/{id}/path": [refused(**VOLUME_FILE)],
    "DELETE /volumecontent/{id}/path": [refused(**VOLUME_FILE)],
    "POST /secrets": [own({"name": "<secret>", "value": "a dummy value"})],
    "GET /secrets/{id*}": [absent()],
    "POST /secrets/{id*}": [absent({"value": "a dummy value"})],
    "DELETE /secrets/{id*}": [absent()],
}

PROCESS = "Start Connect StreamInput SendInput CloseStdin SendSignal Update List"
FILESYSTEM = "Stat MakeDir Move Remove ListDir WatchDir"
WATCHERS = "CreateWatcher GetWatcherEvents RemoveWatcher"
INSIDE = {
    "envd GET /health": [own()],  # Whoever knows a sandbox's id can tell whether it runs.
    **each("envd GET /", "envs metrics", refused()),
    "envd GET /files": [refused(query="path=/tmp/f")],
    "envd POST /files": [refused(b"x", query="path=/tmp/f")],
    **each("envd POST /process.Process/", PROCESS, refused({})),
    **each("envd POST /filesystem.Filesystem/", f"{FILESYSTEM} {WATCHERS}", refused({})),
    "port": [refused()],
    "preview": [refused()],
}


def tool_call(name, **arguments):
    """A tool's failure comes with a 200."""
    params = {"name": name, "arguments": {"sandbox": "<sandbox>", **arguments}}
    return Case("same", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


MCP = {
    "POST /mcp": [
        tool_call("read_file", **FILE),
        tool_call("write_file", **FILE, content="x"),
        tool_call("rollback", checkpoint="<snapshot>"),
        tool_call("restart_sandbox"),
        tool_call("delete_sandbox"),
    ]
}
CASES = NATIVE | E2B | INSIDE | MCP

# The thing that a path's parameter names, by how the path goes up to it. The first match counts.
PARAMETERS = {
    r"/v1/sandboxes/": "sandbox",
    r"/sandboxes/": "e2b_sandbox",
    r"/(sessions|processes)/": "session",
    r"/snapshots/": "snapshot",
    r"/operations/": "operation",
    r"/ports/": "port",
    r"/tags/": "tag",
    r"/(files|network-questions)/": "hash",
    r"/v1/builds/": "build",
    r"/builds/": "e2b_build",
    r"/(templates|aliases)/": "template",
    r"/(volumes|volumecontent)/": "volume",
    r"/secrets/": "secret",
    r"/api-keys/": "key_name",
    r"/(orgs|workers)/": "org",
}
IDS = ("org_id", "sandbox", "e2b_sandbox", "session", "snapshot", "operation", "build", "volume")


def routes():
    """What each route needs, as the program itself lists them."""
    return {each["route"]: each["needs"] for each in json.loads(space("routes", "--json").stdout)}


def send(client, method, target, body=None, headers=None, read=True):
    """The status and text of any dialect's reply."""
    headers = dict(headers or {})
    if body is not None and not isinstance(body, bytes):
        body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
    with closing(http.client.HTTPConnection(*client.address, timeout=400)) as connection:
        connection.request(method, target, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode() if read else ""


def e2b(client, method, target, body=None):
    status, text = send(client, method, target, body, {"X-API-Key": client.key})
    assert status < 300, text
    return json.loads(text)


def with_key(client, key):
    """The same kind of client, at the same address."""
    other = object.__new__(type(client))
    vars(other).update(vars(client), key=key)
    return other


def new_key(client, name, org=None, **fields):
    query = {"org": org} if org else None
    made = client.post("/v1/api-keys", {"name": name, **fields}, query=query).ok()
    return with_key(client, made["key"])


def new_org(operator, prefix="team", **quotas):
    """A client with the key of its admin. It has the organisation's name as `org`."""
    name = f"{prefix}-{uuid.uuid4().hex[:8]}"
    operator.post("/v1/orgs", {"name": name, "quotas": quotas}).ok()
    admin = new_key(operator, "admin", name, role="admin")
    admin.org = name
    return admin


class Tenant:
    """An organisation with a running sandbox, and a token of each kind."""

    def __init__(self, client: Client, word):
        self.client = client
        self.box = box = client.create(name=word, metadata={word: word}, env={"WORD": word})
        short = box.id.removeprefix("sbx_").replace("-", "")
        session = box.start(["sleep", "3000"], tag=word)
        preview = box.post("/ports/8000/open", {"visibility": "private"}).ok()["exposure"]
        volume = e2b(client, "POST", "/volumes", {"name": f"{word}-volume"})
        access = e2b(client, "POST", f"/sandboxes/{short}/connect", {"timeout": 3000})
        digest = hashlib.sha256(word.encode()).hexdigest()
        self.upload_url = urlsplit(e2b(client, "GET", f"/templates/x/files/{digest}")["url"])
        self.tokens = {
            "stream": session["attach"]["token"],
            "volume": volume["token"],
            "preview": preview["token"],
            "access": access["envdAccessToken"],
            "traffic": access["trafficAccessToken"],
        }
        self.things = {
            "org": client.org,
            "org_id": client.get("/v1/whoami").ok()["org"]["id"],
            "sandbox": box.id,
            "e2b_sandbox": short,
            "session": session["session_id"],
            "volume": volume["volumeID"],
            "volume_name": volume["name"],
            "preview_host": urlsplit(preview["url"]).netloc,
            "hash": digest,
            "port": "8000",
            "tag": "latest",
        }

    def furnish(self, word):
        """Gives it one of everything else."""
        client, box, url = self.client, self.box, self.upload_url
        box.put("/tmp/f", word.encode()).ok()
        box.run(f"getent hosts {word}.test")
        saved = box.attempt("save_template", name=f"{word}-template")
        assert saved["state"] == "succeeded", saved
        secret = {"value": f"the {word}'s value", "hosts": [f"{word}.test"]}
        client.request("PUT", f"/v1/secrets/{word}-secret", secret).ok()
        build = e2b(client, "POST", "/v3/templates", {"name": f"{word}-build"})
        assert send(client, "PUT", f"{url.path}?{url.query}", word.encode())[0] == 200
        self.things |= {
            "snapshot": box.checkpoint(word),
            "operation": saved["id"],
            "template": f"{word}-template",
            "secret": f"{word}-secret",
            "build": client.get("/v1/builds").ok()["data"][0]["id"],
            "e2b_build": build["buildID"],
            "build_name": f"{word}-build",
            "upload": client.post("/v1/build-uploads", data=word.encode()).ok()["id"],
            "key_name": f"{word}-key",
        }
        new_key(client, f"{word}-key")

    def state(self):
        box = self.box.path
        paths = [box, *(f"{box}/{each}" for each in ("snapshots", "ports", "network-policy"))]
        paths += [f"/v1/{each}" for each in ("whoami", "api-keys", "secrets", "volumes", "builds")]
        seen = {path: self.client.get(path).ok() for path in paths}
        templates = self.client.get("/v1/templates").ok()["data"]
        seen["templates"] = [each for each in templates if not each["builtin"]]
        seen["process"] = self.box.get(f"/processes/{self.things['session']}").ok()
        return seen | {"file": self.box.fetch("/tmp/f").body}

    def call(self, route, case, things, client=None, read=True):
        """Makes the request about `things`, with all the credentials that this one has."""
        client = client or self.client
        things = {**things, "upload_token": self.upload_url.query.partition("token=")[2]}
        if "/builds/{build}" in route:
            things["template"] = things["build_name"]
        method, _, path = route.removeprefix("envd ").partition(" ")
        bearer = client.key
        headers = dict(case.headers)
        if route == "preview":
            method, path = "GET", "/?space_preview_token=" + self.tokens["preview"]
            headers["Host"] = things["preview_host"]
        elif route in INSIDE:
            method, path, port = ("GET", "/", 8000) if route == "port" else (method, path, 49983)
            headers |= {
                "E2b-Sandbox-Id": things["e2b_sandbox"],
                "E2b-Sandbox-Port": str(port),
                "X-Access-Token": self.tokens["access"],
                "E2b-Traffic-Access-Token": self.tokens["traffic"],
            }
        elif path.startswith("/v1/sessions/"):
            bearer = self.tokens["stream"]
        elif path.startswith("/volumecontent/"):
            bearer = self.tokens["volume"]
        # To envd, Authorization names a user.
        headers |= (
            {"X-API-Key": bearer} if route in INSIDE else {"Authorization": f"Bearer {bearer}"}
        )
        headers["X-Request-Id"] = "walk"

        def parameter(match):
            before = path[: match.start()]
            return next(things[x] for end, x in PARAMETERS.items() if re.search(end + "$", before))

        def fill(text):
            return re.sub(r"<(\w+)>", lambda match: things[match[1]], text)

        target = re.sub(r"\{[\w*]+\}", parameter, path) + (case.query and "?" + fill(case.query))
        body = json.loads(fill(json.dumps(case.body))) if type(case.body) is dict else case.body
        return send(client, method, target, body, headers, read)


def empty(client):
    client.delete_all()
    for build in client.get("/v1/builds").ok()["data"]:
        client.post(f"/v1/builds/{build['id']}/cancel").close()
    for kind in ("templates", "volumes", "secrets"):
        for item in client.get(f"/v1/{kind}").ok()["data"]:
            if not item.get("builtin"):
                client.request("DELETE", f"/v1/{kind}/{item['name']}").ok()


@contextmanager
def two_tenants(operator):
    """A victim, and an intruder."""
    clients = [new_org(operator, CANARY), new_org(operator, "intruder")]
    try:
        victim = Tenant(clients[0], CANARY)
        victim.furnish(CANARY)
        yield victim, Tenant(clients[1], "intruder")
    finally:
        for client in clients:
            empty(client)


def of_nothing(things):
    """Names of the same form, which nothing has."""

    def change(name):
        name = name.replace(CANARY, "nobody")
        return re.sub(r"[0-9a-f]{12}$", "0123456789ab", name)

    return {kind: change(name) for kind, name in things.items()}


def without_names(reply, things):
    status, text = reply
    for kind, name in sorted(things.items(), key=lambda each: -len(each[1])):
        if kind not in ("port", "tag"):
            text = text.replace(name, "<it>")
    return status, re.sub(r'"url":"[^"]*"', "", text)


def check_isolation(victim, intruder):
    assert set(routes()) == set(CASES), "each route needs its cases, in harness/tenancy.py"
    theirs, nothing = victim.things, of_nothing(victim.things)
    before = victim.state()
    cases = [(route, case) for route, all_cases in CASES.items() for case in all_cases]
    # Last come those after which the intruder has things of the same names.
    cases.sort(key=lambda each: (each[1].expects == "own", not each[0].startswith("GET")))
    for route, case in cases:
        status, text = reply = intruder.call(route, case, theirs)
        context = (route, case, reply)
        if case.expects == "own":
            assert status < 300, context
            # Its audit log has the names that it has tried.
            echoes = route == "GET /v1/audit-log"
            ids = ["org_id", "volume_name"] if echoes else IDS
            assert not [kind for kind in ids if theirs[kind] in text], context
            assert echoes or case.body or CANARY not in text, context
            continue
        if case.expects == "refused":
            assert status in (401, 403), context
            assert CANARY not in text, context
        else:
            unknown = without_names(intruder.call(route, case, nothing), nothing)
            assert without_names(reply, theirs) == unknown, context
            if case.expects == "absent":
                assert status == 404 or (status in (400, 422) and "<it>" in unknown[1]), context
        if re.search(r"^\w+ /v1/sandboxes/.*(session_id|process_id|snapshot}|:rollback)", route):
            ours = {"sandbox": intruder.box.id}
            mixed = without_names(intruder.call(route, case, theirs | ours), theirs)
            unknown = without_names(intruder.call(route, case, nothing | ours), nothing)
            assert mixed == unknown, context
        if case.control and ("GET " in route or " " not in route):
            found = victim.call(route, case, theirs, read=False)[0]
            assert found not in (401, 403, 404), context
    assert victim.state() == before


def check_roles(victim):
    """Each route refuses the roles below its own, and a viewer is given no token."""
    ranks = ["viewer", "member", "admin", "operator"]
    keys = {role: new_key(victim.client, f"a-{role}", role=role) for role in ranks[:3]}
    before = victim.state()
    for route, needs in routes().items():
        case = CASES[route][0]
        if needs == "viewer":
            assert route.startswith("GET ")
            status, text = victim.call(route, case, victim.things, keys["viewer"])
            assert status == 200, (route, text)
            assert not [each for each in victim.tokens.values() if each in text], route
            assert not re.search(r'token"\s*:\s*"', text, re.IGNORECASE), route
        for role in ranks[: ranks.index(needs)] if needs in ranks else ():
            status, text = victim.call(route, case, victim.things, keys[role])
            assert (status, f"needs the role {needs}" in text) == (403, True), (route, role, text)
    assert victim.state() == before


def walk(operator):
    with two_tenants(operator) as (victim, intruder):
        check_isolation(victim, intruder)
        check_roles(victim)
