"""The password hashes of local accounts: `scrypt$<log2 n>$<salt>$<key>`, in hex."""

import hashlib
import hmac
import secrets

TEST_PASSWORD = "correct horse battery staple"


def _key(password: str, cost: int, salt: str) -> str:
    secret = password.encode("utf-8", "surrogatepass")
    return hashlib.scrypt(secret, salt=bytes.fromhex(salt), n=1 << cost, r=8, p=1).hex()


def hash_password(password: str, *, cost: int = 6) -> str:
    """The default cost suits tests, and nothing else."""
    salt = secrets.token_hex(16)
    return f"scrypt${cost}${salt}${_key(password, cost, salt)}"


def verify_password(password: str, stored: str) -> bool:
    _, cost, salt, key = stored.split("$")
    return hmac.compare_digest(key, _key(password, int(cost), salt))
