"""What a file looks like when it is in no format that can be read, and what to do about it."""

import re

from streamgda.files.base import FileError

_EXPORT = "Export its table as CSV, JSON Lines or Parquet"
_ENCODING = "Name its encoding with --encoding"
_BINARY = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": ("UTF-32 text, not UTF-8", f"{_ENCODING} utf-32"),
    rb"\xff\xfe|\xfe\xff": ("UTF-16 text, not UTF-8", f"{_ENCODING} utf-16"),
    rb"([ -~]\0){3}": ("UTF-16 text, not UTF-8", f"{_ENCODING} utf-16-le"),
    rb"(\0[ -~]){3}": ("UTF-16 text, not UTF-8", f"{_ENCODING} utf-16-be"),
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Excel workbook", "Save it as .xlsx or CSV"),
    rb".{257}ustar *\0": ("a tar archive", "Unpack it, or use: tar -xOf FILE | streamgda replay -"),
    rb"\x1f\x8b|BZh.1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03": ("nested archives", "Unpack it first"),
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": ("a 7z, RAR or LZ4 archive", "Unpack it first"),
    rb"SQLite format 3\0": ("an SQLite database", _EXPORT),
    rb"Obj\x01|ARROW1\0|\x93NUMPY|\x89HDF": ("an Avro, Arrow, NumPy or HDF5 file", _EXPORT),
    rb"%PDF-": ("a PDF document", _EXPORT),
}
_TEXT = {
    rb"[^\n]*[\0-\x08]": ("binary data, not UTF-8 text", f"{_EXPORT}, or name its --encoding"),
    rb"\s*<(\?xml|!|html|\w+>\s*<|\w+ \w+=)": ("XML or HTML", _EXPORT),
    rb"(```|//|/\*)[^\n]*\n\s*[\[{]": ("JSON below a comment or a code fence", "Delete that line"),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the data with: git lfs pull"),
    rb"\s*\[?\{'": ("Python's repr, not JSON", "Write it with json.dumps"),
    rb"(?i:(--[^\n]*\n|\s)*+(create table|insert into) )": ("SQL", _EXPORT),
    rb"(---\s+)?(\w+:\s+)?- \w+: [^\n]*\n[- ] +\w+: ": ("YAML", _EXPORT),
    rb"[^\n]*\n\|? ?:?-{3,}:? ?\|[-:| ]*\r?\n": ("a Markdown table", "Delete its line of dashes"),
}


def refuse_binary(start: bytes) -> None:
    _refuse(start, _BINARY)


def refuse_text(start: bytes) -> None:
    """Only once the formats of JSON are ruled out, since a record may hold anything."""
    _refuse(start, _TEXT)


def _refuse(start: bytes, kinds: dict[bytes, tuple[str, str]]) -> None:
    for pattern, (what, remedy) in kinds.items():
        if re.match(pattern, start, re.DOTALL):
            raise FileError(f"this looks like {what}. {remedy}")
