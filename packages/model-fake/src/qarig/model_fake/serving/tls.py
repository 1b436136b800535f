"""HTTPS with a certificate authority that lives as long as the server."""

import ssl
from pathlib import Path

import certifi
import trustme

_TRUST_VARIABLES = """SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE
    NODE_EXTRA_CA_CERTS DENO_CERT CODEX_CA_CERTIFICATE"""


def throwaway_tls(host: str, folder: Path) -> tuple[ssl.SSLContext, dict[str, str]]:
    """A server's context, and the variables that make common clients trust it."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    names = {host, "localhost", "127.0.0.1", "::1", "host.docker.internal"}
    authority.issue_cert(*names).configure_cert(context)
    # Most of these variables replace what a client trusts, so the public roots come along.
    bundle = folder / "ca.pem"
    bundle.write_bytes(authority.cert_pem.bytes() + Path(certifi.where()).read_bytes())
    return context, dict.fromkeys(_TRUST_VARIABLES.split(), str(bundle))
