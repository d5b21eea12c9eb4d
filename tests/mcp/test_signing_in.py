"""OAuth, against a loopback server that is also its own issuer."""

import base64
import hashlib
import logging
import sys
import time
import webbrowser
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest
from mcp.client.oauth import BearerAuth, ClientCredentialsAuth
from support.mcp import reply_to
from support.server import Answer, Server

from toolcast import DefinitionError
from toolcast.mcp import connect


class Issuer(Server):
    """Its tool repeats the token that it was called with."""

    def __init__(self):
        super().__init__(self.route)
        self.grants, self.issued, self.valid, self.visits = [], [], set(), 0
        self.open_methods, self.consents, self.seconds_to_consent = (), True, 0
        self.mcp = f"{self.url}/mcp"

    def browse(self, url):
        self.visits += 1
        time.sleep(self.seconds_to_consent)
        httpx2.get(url, follow_redirects=True, trust_env=False)

    def route(self, asked):
        url = urlsplit(asked.path)
        match url.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return {"resource": self.mcp, "authorization_servers": [self.url]}
            case "/.well-known/oauth-authorization-server":
                endpoints = {f"{it}_endpoint": f"{self.url}/{it}" for it in ("authorization", "token", "registration")}
                supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                return {"issuer": self.url, **endpoints, **supported}
            case "/registration":
                return Answer(asked.json | {"client_id": "client", "token_endpoint_auth_method": "none"}, 201)
            case "/authorization":
                self.query = dict(parse_qsl(url.query))
                outcome = {"code": "granted"} if self.consents else {"error": "access_denied"}
                back = urlencode(outcome | {"state": self.query["state"]})
                return Answer(b"", 302, {"location": f"{self.query['redirect_uri']}?{back}"})
            case "/token":
                return self.token(dict(parse_qsl(asked.content.decode())))
            case "/mcp":
                return self.serve(asked) if asked.content else Answer(b"", 405)
        return Answer(b"", 404)

    def token(self, form):
        assert form["resource"] == self.mcp
        if form["grant_type"] == "authorization_code":
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            assert proof.decode().rstrip("=") == self.query["code_challenge"]
        self.grants.append(form["grant_type"])
        access, refresh = (f"{kind}-{len(self.grants)}-Zq81xKp0" for kind in ("access", "refresh"))
        self.issued += [access, refresh]
        self.valid.add(f"Bearer {access}")
        return {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}

    def serve(self, asked):
        sent, request = asked.headers.get("authorization"), asked.json
        if sent not in self.valid and request["method"] not in self.open_methods:
            return Answer(b"", 401, {"www-authenticate": "Bearer"})
        if request["method"] == "tools/call":
            return reply_to(request) | {"result": {"content": [{"type": "text", "text": f"You sent {sent}"}]}}
        return reply_to(request) if "id" in request else Answer(b"", 202)


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with Issuer() as issuer:
        monkeypatch.setattr(webbrowser, "open", issuer.browse)
        yield issuer


async def said(target, **options):
    async with connect(target, **options) as server:
        return (await next(iter(server.tools.call(tool.name) for tool in server.tools))).text


async def test_one_sign_in_lasts_and_its_tokens_stay_secret(issuer, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    assert await said(issuer.mcp, auth=True) == "You sent Bearer [secret]"
    assert await said({"mcpServers": {"s": {"url": issuer.mcp}}}) == "You sent Bearer [secret]"
    issuer.valid.clear()
    assert await said(issuer.mcp) == "You sent Bearer [secret]"
    assert (issuer.visits, issuer.grants) == (1, ["authorization_code", "refresh_token"])
    written = caplog.text + "".join(capfd.readouterr())
    assert [token for token in issuer.issued if token in written] == []
    folder = tmp_path / "state" / "toolcast" / "oauth"
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


async def test_without_a_terminal_no_browser_opens_and_nothing_is_written(issuer, tmp_path):
    with pytest.raises(DefinitionError, match=r"HTTP 401; .* from a terminal, or with auth=True"):
        await said(issuer.mcp)
    assert (issuer.visits, list(tmp_path.iterdir())) == (0, [])


async def test_tokens_of_one_server_do_not_go_to_another(issuer):
    await said(issuer.mcp, auth=True)
    with Issuer() as other, pytest.raises(DefinitionError, match="from a terminal"):
        await said(other.mcp)
    assert (issuer.visits, {asked.headers.get("authorization") for asked in other.asked}) == (1, {None})


@pytest.mark.parametrize(
    ("options", "visits"), [({}, 1), ({"auth": False}, 0), ({"headers": {"Authorization": "Bearer old"}}, 0)]
)
async def test_a_terminal_signs_in_unless_told_otherwise(issuer, monkeypatch, options, visits):
    monkeypatch.setattr(sys, "stdin", sys.stderr)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    issuer.open_methods = ("server/discover", "initialize", "notifications/initialized", "tools/list")
    assert ("You sent" in await said(issuer.mcp, **options), issuer.visits) == (bool(visits), visits)


@pytest.mark.slow
async def test_the_time_to_sign_in_does_not_count(issuer):
    issuer.seconds_to_consent = 3.2
    assert "You sent" in await said(issuer.mcp, auth=True, startup_timeout=3)


async def test_a_refused_sign_in_is_asked_for_once(issuer):
    issuer.consents = False
    with pytest.raises(DefinitionError, match="signing in failed"):
        await said(issuer.mcp, auth=True)
    assert issuer.visits == 1


async def test_a_service_signs_in_with_its_own_credentials(issuer):
    auth = ClientCredentialsAuth(issuer.mcp, issuer=issuer.url, client_id="c", client_secret="s", scopes=[])
    assert await said(issuer.mcp, auth=auth) == "You sent Bearer [secret]"
    assert (issuer.visits, issuer.grants) == (0, ["client_credentials"])


@pytest.mark.parametrize(("auth", "told"), [("sesame", "a token goes in headers"), (BearerAuth("sesame"), "one URL")])
def test_a_wrong_auth_gets_its_remedy(auth, told):
    with pytest.raises(DefinitionError, match=told) as caught:
        connect({"mcpServers": {}}, auth=auth)
    assert "sesame" not in str(caught.value)
