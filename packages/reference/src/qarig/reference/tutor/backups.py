"""Backups, sealed with AES-GCM under a key that scrypt makes from the passphrase."""

import hashlib
import os
import re
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from qarig.reference.tutor.learner import new_id
from qarig.reference.tutor.serving import Refusal

_MAGIC = b"tutor-backup/1\n"
_SALT, _NONCE = 16, 12


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    if not passphrase.strip():
        raise Refusal(400, "VALIDATION_ERROR", "请输入备份口令。")
    return AESGCM(hashlib.scrypt(passphrase.encode(), salt=salt, n=1 << 14, r=8, p=1, dklen=32))


def seal(folder: Path, data: bytes, passphrase: str) -> str:
    salt, nonce, backup_id = os.urandom(_SALT), os.urandom(_NONCE), new_id("backup")
    sealed = _cipher(passphrase, salt).encrypt(nonce, data, _MAGIC)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / backup_id).write_bytes(_MAGIC + salt + nonce + sealed)
    return backup_id


def unseal(folder: Path, backup_id: str, passphrase: str) -> bytes:
    if not re.fullmatch(r"backup_\w+", backup_id) or not (folder / backup_id).is_file():
        raise Refusal(404, "NOT_FOUND", "没有这个备份。")
    stored = (folder / backup_id).read_bytes().removeprefix(_MAGIC)
    salt, nonce, sealed = stored[:_SALT], stored[_SALT : _SALT + _NONCE], stored[_SALT + _NONCE :]
    try:
        return _cipher(passphrase, salt).decrypt(nonce, sealed, _MAGIC)
    except (InvalidTag, ValueError):
        raise Refusal(400, "VALIDATION_ERROR", "口令不对，或者备份已损坏。") from None
