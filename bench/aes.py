"""How long OpenSSL's AES-256-GCM takes."""

import ctypes
import os
import time
from ctypes import byref, c_int, c_void_p

CRYPTO = ctypes.CDLL("libcrypto.so.3")
CRYPTO.EVP_CIPHER_CTX_new.restype = CRYPTO.EVP_aes_256_gcm.restype = c_void_p
GET_TAG, SET_TAG, TAG_BYTES = 0x10, 0x11, 16


def decryption_ms(plaintext: bytes) -> float:
    """Encrypts it, and then times decrypting and authenticating it in place."""
    key, nonce, written = os.urandom(32), os.urandom(12), c_int()
    data = ctypes.create_string_buffer(plaintext, len(plaintext))
    tag = ctypes.create_string_buffer(TAG_BYTES)
    context, cipher = c_void_p(CRYPTO.EVP_CIPHER_CTX_new()), c_void_p(CRYPTO.EVP_aes_256_gcm())
    steps = [
        CRYPTO.EVP_EncryptInit_ex(context, cipher, None, key, nonce),
        CRYPTO.EVP_EncryptUpdate(context, data, byref(written), data, len(data)),
        CRYPTO.EVP_EncryptFinal_ex(context, tag, byref(written)),
        CRYPTO.EVP_CIPHER_CTX_ctrl(context, GET_TAG, TAG_BYTES, tag),
    ]
    start = time.perf_counter()
    steps += [
        CRYPTO.EVP_DecryptInit_ex(context, cipher, None, key, nonce),
        CRYPTO.EVP_DecryptUpdate(context, data, byref(written), data, len(data)),
        CRYPTO.EVP_CIPHER_CTX_ctrl(context, SET_TAG, TAG_BYTES, tag),
        CRYPTO.EVP_DecryptFinal_ex(context, tag, byref(written)),
    ]
    elapsed = time.perf_counter() - start
    CRYPTO.EVP_CIPHER_CTX_free(context)
    if set(steps) != {1} or data.raw != plaintext:
        raise RuntimeError("AES-GCM did not give the plaintext back")
    return elapsed * 1000
