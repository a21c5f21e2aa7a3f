"""Random damage: to bytes, to protobuf messages and to JSON."""

from google.protobuf.descriptor import FieldDescriptor

NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    7,
    255,
    1 << 16,
    1 << 28,
    (1 << 31) - 1,
    -(1 << 31),
    1 << 40,
    (1 << 63) - 1,
]
PIECES = [
    *(
        x.encode()
        for x in ["\n", "\r", "\t", " ", "\0", "\ufeff", "\u2028", "\xa0", "٣", "²", "[", "]"]
    ),
    *[b"-", b"e", b".", b"nan", b"inf", b"1e999", b"<s>", b"../", b"\xff", b"\x80" * 9, b"1_0"],
    *[b"9" * 50_000, b" 1" * 50_000, b"\t0" * 50_000, b"[" * 50_000],
]
VALUES = [
    None,
    True,
    "",
    "\ud800",
    "a " * 600,
    1.5,
    1e400,
    10**400,
    [],
    [[]],
    {},
    {"b64": "?"},
    *NUMBERS,
]


def damaged_bytes(random, data):
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        end, other = start + random.choice([0, 1, 1, 4, 40]), random.randint(0, len(data))
        choices = [
            b"",
            random.randbytes(end - start),
            random.choice(PIECES),
            data[other : other + 30],
        ]
        data[start:end] = random.choice(choices)
    return bytes(data[: random.randint(0, len(data))] if random.random() < 0.05 else data)


def damage_message(random, message, words=("",)):
    """Changes one field at some depth. A string may become one of `words`."""
    present = [field for field, _ in message.ListFields()]
    field = random.choice(
        present if present and random.random() < 0.9 else message.DESCRIPTOR.fields
    )
    value = getattr(message, field.name)
    if random.random() < 0.05:
        message.ClearField(field.name)
    elif hasattr(value, "keys"):
        if inner := [value[key] for key in sorted(value) if hasattr(value[key], "ListFields")]:
            damage_message(random, random.choice(inner), words)
    elif field.message_type:
        if hasattr(value, "add"):
            value = random.choice(list(value)) if value else value.add()
        damage_message(random, value, words)
    elif hasattr(value, "append"):
        place = random.randint(0, len(value))
        old = value[place] if place < len(value) else None
        value[place : place + 1] = [_scalar(random, field, old, words)] * random.randint(0, 2)
    else:
        setattr(message, field.name, _scalar(random, field, value, words))


def _scalar(random, field, old, words):
    match field.type:
        case FieldDescriptor.TYPE_BYTES:
            return damaged_bytes(random, old or b"")
        case FieldDescriptor.TYPE_STRING:
            return random.choice(words)
        case FieldDescriptor.TYPE_BOOL:
            return not old
        case FieldDescriptor.TYPE_ENUM:
            return random.randint(0, 24)
    is_wide = field.cpp_type == FieldDescriptor.CPPTYPE_INT64
    number = random.choice([x for x in NUMBERS if is_wide or abs(x) < 1 << 31])
    is_unsigned = field.cpp_type in (FieldDescriptor.CPPTYPE_UINT32, FieldDescriptor.CPPTYPE_UINT64)
    return abs(number) if is_unsigned else number


def damaged_json(random, value):
    if not (isinstance(value, list | dict) and value and random.random() < 0.9):
        return random.choice([*VALUES, [value], [value] * 300])
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = damaged_json(random, value[key])
    if random.random() < 0.1:
        del copy[key]
    return copy
