"""kopf has an HTTP session of its own, which must be the same user as Berth's."""

from dataclasses import replace
from types import SimpleNamespace

from scheduler.controller.run import _login


def test_kopf_acts_as_the_user_that_the_kubeconfig_names(sandbox):
    acting = ("Impersonate-User", "ann"), ("Impersonate-Group", "a"), ("Impersonate-Group", "b")
    credentials = replace(sandbox.client.credentials, impersonation=acting)

    async def whoami():
        login = await _login(SimpleNamespace(credentials=credentials))
        url = f"{login.server}/apis/authentication.k8s.io/v1/selfsubjectreviews"
        async with login.aiohttp_session as session, session.post(url, json={}) as reply:
            return (await reply.json())["status"]["userInfo"]

    assert sandbox.run(whoami()) == {
        "username": "ann",
        "groups": ["a", "b", "system:authenticated"],
    }
