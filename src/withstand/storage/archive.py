"""The container: a zip with `model.json`, and a member for each array that it names."""

import io
import json
import zipfile
from pathlib import Path

from withstand import __version__
from withstand.errors import InputError, first_line
from withstand.files import staged
from withstand.limits import MAX_MODEL_BYTES
from withstand.storage.codec import Decoder, Encoder, UnknownPart
from withstand.storage.contents import Contents

FORMAT = 1
MANIFEST = "model.json"


def write(contents: Contents, path: Path) -> None:
    """Write the file in one step."""
    packed = pack(contents)
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(packed)


def pack(contents: Contents) -> bytes:
    """The file's bytes, which are equal for equal models of our own."""
    encoder = Encoder()
    manifest = {"format": FORMAT, "withstand": __version__, "contents": encoder.encode(contents)}
    members = {MANIFEST: json.dumps(manifest, allow_nan=False).encode(), **encoder.members}
    check_size("the model", sum(map(len, members.values())))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name, data in members.items():
            file.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read(path: Path) -> Contents:
    if not path.is_file():
        raise InputError(f"there is no model file {path}")
    try:
        with zipfile.ZipFile(path) as file:
            return _unpack(file, path)
    except _Refusal:
        raise
    except OSError as error:
        raise InputError(f"cannot read the model file {path}: {error.strerror or error}") from error
    except Exception as error:  # a wrong byte can surface as nearly any error
        cause = error if isinstance(error, InputError) else first_line(error)
        raise InputError(f"{path} is damaged, or is not a withstand model file ({cause})") from error


class _Refusal(InputError):
    """The file may be whole, but is not one that this release reads."""


def check_size(subject: object, size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise _Refusal(f"{subject} takes {size:,} bytes, and the limit is {MAX_MODEL_BYTES:,}")


def _unpack(file: zipfile.ZipFile, path: Path) -> Contents:
    check_size(f"{path}, unpacked,", sum(member.file_size for member in file.infolist()))
    manifest = json.loads(file.read(MANIFEST))
    writer = f"withstand {str(manifest.get('withstand', ''))[:20]}".strip()
    if manifest["format"] > FORMAT:
        raise _Refusal(
            f"{path} has format {manifest['format']}, from {writer}, and this release reads up to format "
            f"{FORMAT}: upgrade withstand"
        )
    try:
        contents = Decoder(file.read).decode(manifest["contents"])
    except UnknownPart as error:
        raise _Refusal(f"{path}, from {writer}, cannot be loaded: {error}") from error
    if manifest["format"] < 1 or not isinstance(contents, Contents):
        raise InputError("it holds no model")
    return contents
