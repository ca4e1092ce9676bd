"""A class for each request and reply. On the wire each is a JSON object, with its field names in camelCase.

A field is a `str`, `int`, `float`, `bool`, `bytes`, `Literal` or message, or a list or a union of those. A `dict` or a
`tuple` may hold only plain JSON values.

Guests and callers of every release talk to each other, so:

- A new field needs a default. A field that has its default is not sent, and an unknown one is ignored.
- A field with no default is always sent, and must stay so.
- A guest refuses a request that it does not know with the code `unsupported`.
- Any other change needs a new version in `handshake.py`.
"""
