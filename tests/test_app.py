"""A GitHub App's sign-in in a real Hermes, with PyJWT as the judge of its signature."""

import os

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

KEY_VARIABLE = "HERMES_ISSUE_ORCHESTRATOR_GITHUB_APP_KEY"


def test_another_library_accepts_the_jwt_and_a_clock_that_is_off_is_named(hermes, github):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    pem = key.private_bytes(*formats).decode()
    hermes.set_up(auth_method="app", app_id=4242)
    (hermes.home / ".env").write_text(f'{KEY_VARIABLE}="{pem}"{os.linesep}')
    github.do("install_app")
    github.open("Fix it")

    assert "#1 claimed" in hermes.issues("claim").stdout
    claims = jwt.decode(github.do("last_jwt"), key.public_key(), algorithms=["RS256"], issuer="4242")
    assert claims["exp"] - claims["iat"] <= 600

    github.do("advance", seconds=1230)
    said = hermes.issues("list", check=False).stderr
    assert "this machine's clock is 20m behind GitHub's" in said
    written = b"".join(file.read_bytes() for file in hermes.home.rglob("*") if file.is_file() and file.name != ".env")
    assert pem.splitlines()[3].encode() not in written
    # In two parts, since this file is installed with the plugin.
    assert b"ghs_" + b"sandboxsandboxsandbox1" not in written
