"""An OAuth provider on the test internet, as strict as the real ones: a refresh token works once,
and using it again revokes the grant."""

import asyncio
import base64
import datetime
import json
import secrets
from urllib.parse import parse_qsl, unquote, urlencode

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

TOKEN_URL = "https://auth.tokens.test/oauth/token"
CLIENT_ID = "the-tool"
KEY = rsa.generate_private_key(65537, 2048)
SIGNER, VERIFIER = jwt.Key.load(KEY, "RS256"), jwt.Key.load(KEY.public_key(), "RS256")


def private_key(form="PKCS8"):
    form = getattr(serialization.PrivateFormat, form)
    return KEY.private_bytes(
        serialization.Encoding.PEM, form, serialization.NoEncryption()
    ).decode()


class Provider:
    def __init__(self, internet):
        self.client_secret = "a secret/" + secrets.token_hex(12)
        self.refresh_token = secrets.token_hex(16)
        self.lifetime = 3600
        self.issued = []  # Every secret text that it has given out.
        self.valid = {}  # Whose each access token is.
        self.grants = []  # The fields of each request for a token.
        self.account = "owner"
        self.delay = 0
        internet.route("/oauth/token")(self.token)
        internet.route("/api/v3/app/installations/7/access_tokens")(self.installation_token)
        internet.route("/api")(self.api)

    def new_token(self):
        token = jwt.encode({"sub": self.account, "jti": secrets.token_hex(8)}, SIGNER, "RS256")
        self.issued.append(token.rpartition(".")[2])
        self.valid[token] = self.account
        return token

    async def api(self, request):
        """Says whose token it got, and echoes it."""
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        owner = self.valid.get(token)
        await request.respond(f"{owner} {token}".encode(), 200 if owner else 401)

    def grant(self, fields):
        """The reply's members, or the code of an error."""
        kind = fields.get("grant_type")
        if kind == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            fields |= jwt.decode(fields["assertion"], VERIFIER, ["RS256"], audience=TOKEN_URL)
            return {}
        if fields.get("client_id") != CLIENT_ID:
            return "invalid_client"
        if kind == "client_credentials":
            return {} if fields.get("client_secret") == self.client_secret else "invalid_client"
        if kind == "refresh_token" and fields["refresh_token"] != self.refresh_token:
            self.refresh_token = None
            return "invalid_grant"
        if kind == "authorization_code":
            if not fields["code"].startswith("for-"):
                return "authorization_pending"
            self.account = fields["code"].removeprefix("for-")
        self.refresh_token = secrets.token_hex(16)
        self.issued.append(self.refresh_token)
        more = {
            "id_token": self.new_token(),
            "account": {"name": self.account, "session": [self.refresh_token]},
        }
        return {"refresh_token": self.refresh_token, **more}

    async def token(self, request):
        body = (await request.read_body()).decode()
        is_json = "json" in request.headers["content-type"]
        fields = json.loads(body) if is_json else dict(parse_qsl(body))
        if basic := request.headers.get("authorization"):
            pair = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":")
            fields["client_id"], fields["client_secret"] = map(unquote, pair)
        self.grants.append(fields)
        outcome = self.grant(fields)
        await asyncio.sleep(self.delay)
        if isinstance(outcome, str):
            status, members = 400, {"error": outcome, "error_description": f"it got {body}"}
        else:
            members = {"access_token": self.new_token(), "token_type": "Bearer", **outcome}
            status, members["expires_in"] = 200, self.lifetime
        as_form = "form" in request.headers.get("accept", "")
        kind = "x-www-form-urlencoded" if as_form else "json"
        text = urlencode(members) if as_form else json.dumps(members)
        headers = {"content-type": f"application/{kind}", "set-cookie": f"t={self.refresh_token}"}
        await request.respond(text.encode(), status, headers)

    async def installation_token(self, request):
        assertion = request.headers["authorization"].removeprefix("Bearer ")
        claims = jwt.decode(assertion, VERIFIER, ["RS256"], {"verify_iss": False})
        assert claims["exp"] - claims["iat"] <= 600 and request.headers["user-agent"]
        self.grants.append({"iss": claims["iss"], **json.loads(await request.read_body())})
        ends = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
        members = {"token": self.new_token(), "expires_at": ends.strftime("%Y-%m-%dT%H:%M:%SZ")}
        await request.respond(json.dumps(members).encode(), 201)
