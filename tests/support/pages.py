"""Which bytes of an LMDB data file are in use, by a walk that shares nothing with kistore."""

import struct

_BRANCH, _BIG, _NO_PAGE = 1, 1, 2**64 - 1


def bytes_in_use(data):
    """A list of (table, part, range of offsets), for all that the latest commit can reach."""
    size = struct.unpack_from("=I", data, 40)[0]
    meta = max((0, size), key=lambda at: struct.unpack_from("=Q", data, at + 144))
    found = [("file", "meta page", range(meta, meta + 152))]

    def walk(table, number):
        if number == _NO_PAGE:
            return
        page = number * size
        flags, lower = struct.unpack_from("=HH", data, page + 10)
        found.append((table, "page", range(page, page + lower)))
        for (offset,) in struct.iter_unpack("=H", data[page + 16 : page + lower]):
            low, node_flags, key_size = struct.unpack_from("=IHH", data, node := page + offset)
            key, value = node + 8, node + 8 + key_size
            found.append((table, "node", range(node, key)))
            found.append((table, "key", range(key, value)))
            if flags & _BRANCH:
                walk(table, low | node_flags << 32)
            elif node_flags & _BIG:
                first = struct.unpack_from("=Q", data, value)[0] * size
                found.append((table, "node", range(value, value + 8)))
                found.append((table, "value", range(first, first + 16 + low)))
            else:
                found.append((table, "value", range(value, value + low)))
                if table == "main":
                    walk(data[key:value].decode(), struct.unpack_from("=Q", data, value + 40)[0])

    walk("free", struct.unpack_from("=Q", data, meta + 80)[0])
    walk("main", struct.unpack_from("=Q", data, meta + 128)[0])
    return [each for each in found if each[2]]
