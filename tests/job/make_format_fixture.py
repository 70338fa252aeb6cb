"""Makes the archive of result folders that every later release must be able to resume.

Run it only for a new format version, from the runfiles of //tests/job:formats_test:

    python -m tests.job.make_format_fixture /path/to/tests/job/format_N.tar

Each folder has three finished rows and a skipped file, and is in the middle of an update: one new
row is in a part, and one is still to be computed.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.job import harness as h

FORMATS = ["npy", "safetensors", "parquet"]


def extract_all(*flags):
    for file in Path("photos").iterdir():
        os.utime(file, (1_700_000_000, 1_700_000_000))
    for kind in FORMATS:
        h.extract("photos", "--format", kind, *flags, model="image.ltap", out=kind)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x") as archive, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copyfile(h.IMAGE_MODEL, "image.ltap")
        h.make_photos(3, first=1)
        h.write("photos/empty.jpg", b"")
        extract_all()
        h.make_photos(1)
        h.make_photos(1, first=4)
        extract_all("--shard=0/2")
        for name in ["image.ltap", "photos", *FORMATS]:
            archive.add(name, filter=anonymous)
