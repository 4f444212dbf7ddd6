"""Write PDF files byte by byte. The font is Courier, so a letter of 10 points is 6 points wide."""

import hashlib
import zlib

PADDING = bytes.fromhex("28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a")
FONT = b"<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding>>"


def text(x, y, *lines, size=10, leading=12):
    """The operators that draw these lines from (x, y) downwards."""
    return b"".join(
        b"BT /F %d Tf %d %d Td <%s> Tj ET\n"
        % (size, x, y - n * leading, line.encode("cp1252").hex().encode())
        for n, line in enumerate(lines)
    )


def pdf(*pages, password=None, permissions=-4, font=FONT, more=()):
    """`pages` holds the operators of each. Any password, b"" too, encrypts it. `more` starts at object 4."""
    first = 4 + len(more)
    kids = b" ".join(b"%d 0 R" % (first + 2 * n) for n in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[%s]/Count %d>>" % (kids, len(pages))]
    objects += [font, *more]
    key, encryption = _lock(password, permissions) if password is not None else (None, b"")
    for operators in pages:
        number, data = len(objects) + 2, zlib.compress(operators, 1)
        if key:
            data = _rc4(hashlib.md5(key + number.to_bytes(5, "little")).digest()[:10], data)
        page = b"/Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
        objects += [b"<<%s/Contents %d 0 R>>" % (page, number), stream(data, b"/Filter/FlateDecode")]
    file, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    trailer = b"trailer\n<</Size %d/Root 1 0 R%s>>\n" % (len(objects) + 1, encryption)
    return file + table + trailer + b"startxref\n%d\n%%%%EOF\n" % len(file)


def stream(data, entries=b""):
    return b"<</Length %d%s>>\nstream\n%s\nendstream" % (len(data), entries, data)


def _lock(password, permissions):
    """The key and the trailer's entries, by revision 2 of the standard security handler."""
    owner, name = bytes(32), b"id"
    flags = permissions.to_bytes(4, "little", signed=True)
    key = hashlib.md5((password + PADDING)[:32] + owner + flags + name).digest()[:5]
    entries = (owner.hex().encode(), _rc4(key, PADDING).hex().encode(), permissions, name, name)
    return key, b"/Encrypt<</Filter/Standard/V 1/R 2/O<%s>/U<%s>/P %d>>/ID[(%s)(%s)]" % entries


def _rc4(key, data):
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    result, j = bytearray(), 0
    for n, byte in enumerate(data, 1):
        i = n % 256
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        result.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(result)
